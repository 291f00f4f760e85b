package funcs

import (
	"crypto/rsa"
	"hash"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/gocty"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"
)

func stringHash(newHash func() hash.Hash, encode func([]byte) string) function.Function {
	return stringFunc(func(args []string) (string, error) {
		h := newHash()
		h.Write([]byte(args[0]))
		return encode(h.Sum(nil)), nil
	}, "str")
}

// maxBcryptCost takes some seconds, and each step doubles that.
const maxBcryptCost = 16

var bcryptFunc = typedFunc(cty.String, stringParams("str"), &function.Parameter{Name: "cost", Type: cty.Number}, func(args []cty.Value) (cty.Value, error) {
	cost := bcrypt.DefaultCost
	if len(args) > 2 {
		return cty.NilVal, faultf(2, "bcrypt takes one or two arguments")
	}
	if len(args) == 2 && gocty.FromCtyValue(args[1], &cost) != nil {
		return cty.NilVal, faultf(1, "must be a whole number")
	}
	if cost > maxBcryptCost && cost <= bcrypt.MaxCost {
		return cty.NilVal, unsupportedf("the cost is over the limit of %d", maxBcryptCost)
	}
	hashed, err := bcrypt.GenerateFromPassword([]byte(args[0].AsString()), cost)
	return cty.StringVal(string(hashed)), err
})

func randomUUID([]string) (string, error) { return uuid.NewString(), nil }

var uuidNamespaces = map[string]uuid.UUID{"dns": uuid.NameSpaceDNS, "url": uuid.NameSpaceURL, "oid": uuid.NameSpaceOID, "x500": uuid.NameSpaceX500}

func namedUUID(args []string) (string, error) {
	namespace, err := uuid.Parse(args[0])
	if known, ok := uuidNamespaces[args[0]]; ok {
		namespace = known
	} else if err != nil {
		return "", faultf(0, "must be dns, url, oid, x500 or a UUID")
	}
	return uuid.NewSHA1(namespace, []byte(args[1])).String(), nil
}

// rsaDecrypt takes a key in the form of PKCS #1, PKCS #8 or OpenSSH.
func rsaDecrypt(args []string) (string, error) {
	ciphertext, err := fromBase64(args[0])
	if err != nil {
		return "", err
	}
	parsed, err := ssh.ParseRawPrivateKey([]byte(args[1]))
	if err != nil {
		return "", faultf(1, "not an unencrypted private key in PEM form").quoting("%v", err)
	}
	key, ok := parsed.(*rsa.PrivateKey)
	if !ok {
		return "", faultf(1, "not an RSA key")
	}
	plain, err := rsa.DecryptPKCS1v15(nil, key, ciphertext) //nolint:staticcheck // The language defines rsadecrypt with this padding.
	if err != nil {
		return "", faultf(noArg, "the key does not decrypt the ciphertext")
	}
	return asText(plain)
}

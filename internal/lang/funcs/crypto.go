package funcs

import (
	"crypto/rsa"
	"hash"

	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/crypto/ssh"
)

func stringHash(newHash func() hash.Hash, encode func([]byte) string) function.Function {
	return stringFunc(func(args []string) (string, error) {
		h := newHash()
		h.Write([]byte(args[0]))
		return encode(h.Sum(nil)), nil
	}, "str")
}

// rsaDecrypt takes PKCS #8 and OpenSSH keys too, where the library's takes only PKCS #1.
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

package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// inDoubleQuotes escapes as bash's export -p and declare -p do.
var inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")

// maxExponent bounds the numbers that count as secrets, in bits. The text of a
// larger one would take long to write, and no run passes one on.
const maxExponent = 1 << 15

// leaves appends the text of the strings and numbers in val: those under a mark
// if secret is set, and otherwise the rest.
func leaves(texts []string, val cty.Value, marked, secret bool) []string {
	marked = marked || val.IsMarked()
	val, _ = val.Unmark()
	switch {
	case !val.IsKnown() || val.IsNull():
	case val.Type().IsObjectType(): // Elements would sort the names
		for name := range val.Type().AttributeTypes() {
			texts = leaves(texts, val.GetAttr(name), marked, secret)
		}
	case val.CanIterateElements():
		for _, element := range val.Elements() {
			texts = leaves(texts, element, marked, secret)
		}
	case marked != secret:
	case val.Type() == cty.String:
		texts = append(texts, val.AsString())
	case val.Type() == cty.Number:
		texts = append(texts, numberText(val.AsBigFloat()))
	}
	return texts
}

func numberText(n *big.Float) string {
	if i, accuracy := n.Int64(); accuracy == big.Exact {
		return strconv.FormatInt(i, 10)
	}
	if exponent := n.MantExp(nil); max(exponent, -exponent) > maxExponent {
		return ""
	}
	return n.Text('f', -1)
}

// eachForm visits the forms of a secret, and of those that it holds as a JSON document.
func eachForm(secret string, visit func(string)) {
	for _, form := range forms(secret) {
		visit(form)
	}
	for _, part := range jsonStrings(secret) {
		eachForm(part, visit)
	}
}

// forms returns the ways in which programs commonly print a secret.
func forms(secret string) []string {
	inGo := strconv.Quote(secret)
	inJSON, _ := json.Marshal(secret) // a string always encodes
	inHex := hex.EncodeToString([]byte(secret))
	all := []string{
		secret, inGo[1 : len(inGo)-1], string(inJSON[1 : len(inJSON)-1]),
		url.QueryEscape(secret), url.PathEscape(secret), strings.ReplaceAll(url.QueryEscape(secret), "+", "%20"),
		strings.TrimPrefix(url.UserPassword("", secret).String(), ":"),
		strings.ReplaceAll(secret, "'", `'\''`),  // as bash -x quotes it
		strings.ReplaceAll(secret, "'", `'"'"'`), // as BusyBox's sh -x and dash's set do
		inDoubleQuotes.Replace(secret),
		inHex, strings.ToUpper(inHex),
	}
	all = append(all, base64Forms(base64.RawStdEncoding, secret)...)
	all = append(all, base64Forms(base64.RawURLEncoding, secret)...)
	// A message may trim a secret, or indent the lines of a key.
	for line := range strings.Lines(secret) {
		all = append(all, strings.TrimSpace(line))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// base64Forms returns the secret encoded alone, in the lines that base64(1)
// prints, and as part of a longer text such as "user:password".
func base64Forms(encoding *base64.Encoding, secret string) []string {
	const lineLength = 76
	var parts []string
	for offset := range 3 {
		// Keep only the characters that no neighbouring byte has a share in.
		encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
		inner := encoded[(8*offset+5)/6 : 8*(offset+len(secret))/6]
		parts = append(parts, inner)
		if offset == 0 {
			for line := range slices.Chunk([]byte(inner), lineLength) {
				parts = append(parts, string(line))
			}
		}
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return len(part) < wordLength })
	return append(parts, encoding.EncodeToString([]byte(secret)))
}

// jsonStrings returns the string values of a secret that is a JSON object, as
// secret stores often hold. The short ones are mostly settings, and are left out.
func jsonStrings(secret string) (parts []string) {
	var document ctyjson.SimpleJSONValue
	if !strings.HasPrefix(secret, "{") || json.Unmarshal([]byte(secret), &document) != nil {
		return nil
	}
	for _, part := range cty.DeepValues(document.Value) {
		if part.Type() == cty.String && len(part.AsString()) >= wordLength {
			parts = append(parts, part.AsString())
		}
	}
	return parts
}

package funcs

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"net/url"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

// decoder is stringFunc for a function whose result may not be in NFC.
func (d folder) decoder(name string, decode func(args []string) (string, error), params ...string) function.Function {
	return stringFunc(func(args []string) (string, error) {
		text, err := decode(args)
		d.changes.Note("the function "+name, text)
		return text, err
	}, params...)
}

// encoder is stringFunc for a function that would hide a change that NFC made to
// its first argument.
func (d folder) encoder(encode func(args []string) (string, error), params ...string) function.Function {
	return stringFunc(func(args []string) (string, error) {
		encoded, err := encode(args)
		if err == nil {
			d.changes.NoteEncoding(args[0], encoded)
		}
		return encoded, err
	}, params...)
}

// parser wraps a function that reads a document, whose escapes may spell text
// that is not in NFC.
func (d folder) parser(name string, parse function.Function) function.Function {
	return checked(parse, func(args []cty.Value) error {
		d.changes.NoteSource("the function "+name, args[0].AsString())
		return nil
	})
}

// fromBase64 decodes a function's first argument.
func fromBase64(text string) ([]byte, error) {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, faultf(0, "not valid base64").quoting("%v", err)
	}
	return raw, nil
}

// asText refuses bytes that a string of the language should not hold, although
// OpenTofu lets them through.
func asText(raw []byte) (string, error) {
	if !utf8.Valid(raw) {
		return "", unsupportedf("the decoded bytes are not valid UTF-8")
	}
	return string(raw), nil
}

// readAtMost reads r to its end, which must come within the limit on text.
func (l limits) readAtMost(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, int64(l.Text)+1))
	if len(raw) > l.Text {
		return nil, pastLimits("the result", l.TooLong())
	}
	return raw, err
}

func base64Encode(args []string) (string, error) {
	return base64.StdEncoding.EncodeToString([]byte(args[0])), nil
}

func urlEncode(args []string) (string, error) { return url.QueryEscape(args[0]), nil }

func base64Decode(args []string) (string, error) {
	raw, err := fromBase64(args[0])
	if err != nil {
		return "", err
	}
	if !utf8.Valid(raw) { // in Terraform too, so try may catch it
		return "", faultf(0, "the decoded bytes are not valid UTF-8")
	}
	return string(raw), nil
}

func base64Gzip(args []string) (string, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, args[0])
	// The flush adds an empty block, which Terraform's output has too.
	err = errors.Join(err, w.Flush(), w.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

func (l limits) base64Gunzip(args []string) (string, error) {
	packed, err := fromBase64(args[0])
	if err != nil {
		return "", err
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return "", faultf(0, "not gzip data").quoting("%v", err)
	}
	raw, err := l.readAtMost(r)
	if err != nil {
		return "", err
	}
	return asText(raw)
}

func urlDecode(args []string) (string, error) {
	text, err := url.QueryUnescape(args[0])
	if err != nil {
		return "", faultf(0, "not valid URL encoding").quoting("%v", err)
	}
	return asText([]byte(text))
}

// characterEncoding looks up a function's second argument.
func characterEncoding(name string) (encoding.Encoding, error) {
	enc, err := ianaindex.IANA.Encoding(name)
	if err != nil || enc == nil {
		return nil, faultf(1, "not the IANA name of a supported encoding").quoting("%q", name)
	}
	return enc, nil
}

func textEncodeBase64(args []string) (string, error) {
	enc, err := characterEncoding(args[1])
	if err != nil {
		return "", err
	}
	raw, err := enc.NewEncoder().Bytes([]byte(args[0]))
	if err != nil {
		return "", faultf(0, "the string has a character that the encoding lacks")
	}
	return base64.StdEncoding.EncodeToString(raw), nil
}

func textDecodeBase64(args []string) (string, error) {
	enc, err := characterEncoding(args[1])
	if err != nil {
		return "", err
	}
	raw, err := fromBase64(args[0])
	if err != nil {
		return "", err
	}
	// Decoders put U+FFFD in place of what they cannot read.
	text, err := enc.NewDecoder().Bytes(raw)
	if err != nil || bytes.ContainsRune(text, utf8.RuneError) {
		return "", faultf(0, "the bytes are not valid in that encoding")
	}
	return string(text), nil
}

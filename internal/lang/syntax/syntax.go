// Package syntax reads and parses HCL and its JSON form within limits.
//
// HCL's parser and evaluator recurse as deeply as their input nests, and a
// stack overflow cannot be recovered from, so text is measured before it is
// parsed. Expressions also get a [Budget].
package syntax

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
)

const (
	// MaxFileSize is the size of the largest file that Read accepts, in bytes.
	MaxFileSize = 4 << 20
	// MaxDepth is how deeply blocks, brackets, strings and directives may nest.
	MaxDepth = values.MaxDepth

	// maxDiagnostics keeps a file of the wrong kind from giving an error for each byte.
	maxDiagnostics = 10
)

// Read returns a file's text without its byte-order mark. It refuses a file
// that is too large or is in UTF-16 or UTF-32.
func Read(path string) ([]byte, hcl.Diagnostics) {
	src, err := readLimited(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, diag.Errorf(nil, "Cannot read file", "Reading %s failed: %s.", path, err)
	}
	if len(src) > MaxFileSize {
		return nil, diag.Errorf(rangeAt(nil, path, 0), "File too large", "%s is over the limit of %d MiB.", path, MaxFileSize>>20)
	}
	if name := wideEncoding(src); name != "" {
		return nil, diag.Errorf(rangeAt(nil, path, 0), "Unsupported encoding", "%s is encoded as %s. Save it as UTF-8.", path, name)
	}
	return bytes.TrimPrefix(src, []byte("\ufeff")), nil
}

func readLimited(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read from
	return io.ReadAll(io.LimitReader(f, MaxFileSize+1))
}

// wideEncoding knows UTF-16 and UTF-32 by their byte-order mark, or by the
// zero bytes beside a first character that is ASCII.
func wideEncoding(src []byte) string {
	starts := func(s string) bool { return bytes.HasPrefix(src, []byte(s)) }
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return "UTF-32"
	case starts("\xff\xfe"), len(src) >= 2 && src[0] != 0 && src[1] == 0:
		return "UTF-16 (little-endian)"
	case starts("\xfe\xff"), len(src) >= 2 && src[0] == 0 && src[1] != 0:
		return "UTF-16 (big-endian)"
	}
	return ""
}

// checkEncoding refuses what is not UTF-8, outside comments. HCL's own check
// lets overlong forms and surrogates through.
func checkEncoding(src []byte, tokens hclsyntax.Tokens) hcl.Diagnostics {
	if utf8.Valid(src) {
		return nil
	}
	for _, tok := range tokens {
		if tok.Type != hclsyntax.TokenComment && !utf8.Valid(tok.Bytes) {
			return diag.Errorf(&tok.Range, "Invalid character encoding", "This text is not valid UTF-8. If it is in a file, save that as UTF-8.")
		}
	}
	return nil
}

// ParseNative parses a file in native syntax. It is nil on an error.
func ParseNative(src []byte, filename string) (*hcl.File, hcl.Diagnostics) {
	// HCL would take all that follows a comment for part of it.
	if bytes.ContainsRune(bytes.TrimSpace(src), '\r') && !bytes.ContainsRune(src, '\n') {
		return nil, diag.Errorf(rangeAt(nil, filename, 0), "Unsupported line endings",
			"The lines of %s end in a carriage return alone. Save it with LF or CRLF line endings.", filename)
	}
	if diags := new(parseCost).check(hclsyntax.LexConfig, src, filename, hcl.InitialPos, true); diags != nil {
		return nil, diags
	}
	file, diags := hclsyntax.ParseConfig(src, filename, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, firstFew(diags)
	}
	boundBody(file.Body.(*hclsyntax.Body))
	return file, diags
}

// ParseExpression parses one expression. It is nil on an error.
func ParseExpression(src []byte, filename string) (hcl.Expression, hcl.Diagnostics) {
	if diags := CheckExpression(src, filename, hcl.InitialPos); diags != nil {
		return nil, diags
	}
	expr, diags := hclsyntax.ParseExpression(src, filename, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, firstFew(diags)
	}
	return Bound(expr), diags
}

// CheckExpression refuses an expression that is not safe to parse.
func CheckExpression(src []byte, filename string, start hcl.Pos) hcl.Diagnostics {
	return new(parseCost).check(hclsyntax.LexExpression, src, filename, start, false)
}

// CheckTemplate refuses a template that is not safe to parse.
func CheckTemplate(src []byte, filename string, start hcl.Pos) hcl.Diagnostics {
	return new(parseCost).check(hclsyntax.LexTemplate, src, filename, start, false)
}

func firstFew(diags hcl.Diagnostics) hcl.Diagnostics {
	return diags[:min(len(diags), maxDiagnostics)]
}

// rangeAt is the range of the byte at an offset.
func rangeAt(src []byte, filename string, offset int) *hcl.Range {
	offset = max(0, min(offset, len(src)))
	before := src[:offset]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	start := hcl.Pos{Line: bytes.Count(before, []byte("\n")) + 1, Column: utf8.RuneCount(line) + 1, Byte: offset}
	end := start
	if offset < len(src) {
		end.Byte++
		end.Column++
	}
	return &hcl.Range{Filename: filename, Start: start, End: end}
}

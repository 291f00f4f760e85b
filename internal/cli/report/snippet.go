package report

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcled"
	"golang.org/x/text/width"
)

// maxPart is the most bytes shown of each part of a snippet. A generated JSON
// file may be a single line.
const maxPart = 120

// snippet is the line on which a range starts, split around the range.
type snippet struct {
	context                string // the enclosing block
	before, subject, after string
}

// quote returns the snippet for a range, if its file may be shown.
func quote(src Sources, rng hcl.Range) (snippet, bool) {
	file := src[rng.Filename]
	if file == nil || rng.Start.Byte < 0 || rng.Start.Byte > len(file.Bytes) {
		return snippet{}, false
	}
	at := rng.Start.Byte
	start := bytes.LastIndexByte(file.Bytes[:at], '\n') + 1
	rest, _, _ := bytes.Cut(file.Bytes[at:], []byte("\n"))
	rest = bytes.TrimSuffix(rest, []byte("\r"))
	length := min(max(rng.End.Byte-at, 0), len(rest))
	return snippet{
		context: hcled.ContextString(file, at),
		before:  clipStart(string(file.Bytes[start:at])),
		subject: clipEnd(string(rest[:length])),
		after:   clipEnd(string(rest[length:])),
	}, true
}

func clipStart(text string) string {
	if len(text) <= maxPart {
		return text
	}
	return "..." + text[runeStart(text, len(text)-maxPart):]
}

func clipEnd(text string) string {
	if len(text) <= maxPart {
		return text
	}
	return text[:runeStart(text, maxPart)] + "..."
}

func runeStart(text string, i int) int {
	for stop := max(i-utf8.UTFMax, 0); i > stop && !utf8.RuneStart(text[i]); {
		i--
	}
	return i
}

// under returns as many of fill as cover text on a terminal. Tabs stay tabs.
func under(text, fill string) string {
	var b strings.Builder
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case r == '\t':
			b.WriteByte('\t')
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			b.WriteString(fill + fill)
		default:
			b.WriteString(fill)
		}
	}
	return b.String()
}

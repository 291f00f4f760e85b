package confine

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// Withheld stands for a panic's message that a [Redactor] could not check.
const Withheld = "(withheld)"

const (
	// budget is how many bytes a Redactor reads in its life. That takes some
	// tens of milliseconds.
	budget = 256 << 10
	// stretch is the number of bytes in a row that count as a part of a secret.
	stretch = 6
	// A secret shorter than this would match by chance.
	shortest = 4
)

// A Redactor removes secrets from the messages of panics. It does a bounded
// amount of work in all, so that many panics, or large secrets, cannot delay a
// shutdown. The zero value is ready to use.
type Redactor struct{ spent int }

// Redact removes from text every stretch of six bytes that also stands in a
// secret, as text or in a form that Go code commonly prints bytes in. Whole
// matches would miss one field of a JSON secret. A secret of four or five bytes
// is matched whole. If ok is false, the text was not checked and must not be shown.
func (r *Redactor) Redact(text string, secrets iter.Seq[[]byte]) (redacted string, ok bool) {
	var s *search
	for secret := range secrets {
		if r.spent += 1 + len(secret); r.spent > budget {
			return "", false
		}
		if len(secret) < shortest {
			continue
		}
		if s == nil {
			if r.spent += len(text) / 4; r.spent > budget {
				return "", false
			}
			s = newSearch(text)
		}
		quoted := strconv.Quote(string(secret))
		for _, form := range []string{
			string(secret), quoted[1 : len(quoted)-1], fmt.Sprintf("%d", secret), fmt.Sprintf("%#v", secret),
			hex.EncodeToString(secret), base64.StdEncoding.EncodeToString(secret),
		} {
			s.find(form)
		}
	}
	if s != nil {
		text = s.without()
	}
	return strings.ToValidUTF8(text, ""), true
}

// A search finds the parts of a text that other strings have too, in time linear
// in their lengths.
type search struct {
	text  string
	found map[string]bool // has every stretch of text as a key, and the short secrets
}

func newSearch(text string) *search {
	s := &search{text: text, found: make(map[string]bool, len(text))}
	for i := range len(text) - stretch + 1 {
		s.found[text[i:i+stretch]] = false
	}
	return s
}

func (s *search) find(form string) {
	if len(form) < stretch {
		s.found[form] = true
	}
	for i := range len(form) - stretch + 1 {
		if found, inText := s.found[form[i:i+stretch]]; inText && !found {
			s.found[form[i:i+stretch]] = true
		}
	}
}

// without returns the text with "(redacted)" for each run of what was found.
func (s *search) without() string {
	var out strings.Builder
	hiddenUntil := -1
	for i := range len(s.text) {
		for n := shortest; n <= stretch && i+n <= len(s.text); n++ {
			if s.found[s.text[i:i+n]] {
				if i > hiddenUntil {
					out.WriteString("(redacted)")
				}
				hiddenUntil = max(hiddenUntil, i+n)
			}
		}
		if i >= hiddenUntil {
			out.WriteByte(s.text[i])
		}
	}
	return out.String()
}

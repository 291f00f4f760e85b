// Package nfc keeps track of text that go-cty changes.
//
// go-cty puts every string in Unicode's composed form, NFC, so a password with a
// decomposed accent becomes other bytes, and no value can hold the original. So does
// one that begins with an accent, once it is joined to a letter. Such text is noted
// where it enters, and refused only where it would reach the job.
package nfc

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/unicode/norm"
)

// maxWords bounds the cost of a search. Past it, only the changed letters are noted.
const maxWords = 1000

// Changes are the words that NFC has changed, in their new form. The zero value
// is empty, and it is safe for concurrent use. A nil one notes nothing.
type Changes struct {
	mu      sync.Mutex
	origins map[string]string // by word
	tails   map[string]string // the same, by text that is changed only if it is appended to another
}

// Combines reports whether NFC may join r to the character before it.
func Combines(r rune) bool {
	return r >= utf8.RuneSelf && !norm.NFC.PropertiesString(string(r)).BoundaryBefore()
}

// Note records what NFC changes in text. origin names where the text is from, as
// in "the file x", and holds no secret.
func (c *Changes) Note(origin, text string) {
	if c == nil {
		return
	}
	c.noteTails(origin, text)
	if norm.NFC.IsNormalString(text) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < utf8.RuneSelf && !inWord(r) }) {
		switch {
		case norm.NFC.IsNormalString(word):
		case len(c.origins) < maxWords:
			c.add(origin, norm.NFC.String(word))
		default:
			c.addLetters(origin, word)
		}
	}
	for sign, composed := range negatedSigns {
		if strings.Contains(text, sign) {
			c.add(origin, composed)
		}
	}
}

// noteTails notes text, and each quoted string in it, if it begins with a character that combines.
func (c *Changes) noteTails(origin, text string) {
	for tail := range strings.SplitSeq(text, `"`) {
		if first, _ := utf8.DecodeRuneInString(tail); !Combines(first) {
			continue
		}
		c.mu.Lock()
		if c.tails == nil {
			c.tails = map[string]string{}
		}
		c.tails[strings.TrimSpace(tail)] = origin
		c.mu.Unlock()
	}
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// negatedSigns are the only ASCII punctuation that NFC joins with what follows.
var negatedSigns = map[string]string{"<\u0338": "\u226e", "=\u0338": "\u2260", ">\u0338": "\u226f"}

func (c *Changes) addLetters(origin, word string) {
	for word != "" {
		end := norm.NFC.NextBoundaryInString(word, true)
		if composed := norm.NFC.String(word[:end]); composed != word[:end] {
			c.add(origin, composed)
		}
		word = word[end:]
	}
}

func (c *Changes) add(origin, word string) {
	if c.origins == nil {
		c.origins = map[string]string{}
	}
	c.origins[word] = origin
}

// escape matches one of JSON, YAML or HCL, and takes a surrogate pair for one.
var escape = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\u[[:xdigit:]]{4}|\\U[[:xdigit:]]{8}|\\.`)

// NoteSource is [Changes.Note] for JSON, YAML or HCL, whose strings may spell a
// character as an escape.
func (c *Changes) NoteSource(origin, src string) {
	c.Note(origin, src)
	if !strings.Contains(src, `\`) {
		return
	}
	c.Note(origin, escape.ReplaceAllStringFunc(src, func(sequence string) string {
		text, err := strconv.Unquote(`"` + sequence + `"`)
		if err != nil && json.Unmarshal([]byte(`"`+sequence+`"`), &text) != nil {
			return " "
		}
		return text
	}))
}

// NoteEncoding records that encoded stands for text, which matters if text has
// been changed.
func (c *Changes) NoteEncoding(text, encoded string) {
	if origin, changed := c.find(text); changed {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.add(origin, encoded)
	}
}

func (c *Changes) find(text string) (origin string, changed bool) {
	if c == nil {
		return "", false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for word, from := range c.origins {
		if strings.Contains(text, word) && (!changed || from < origin) { // the same origin in every run
			origin, changed = from, true
		}
	}
	if changed || len(c.tails) == 0 {
		return origin, changed
	}
	decomposed := norm.NFD.String(text)
	for tail, from := range c.tails {
		absorbed := !strings.Contains(text, tail) && strings.Contains(decomposed, norm.NFD.String(tail))
		if absorbed && (!changed || from < origin) {
			origin, changed = from, true
		}
	}
	return origin, changed
}

// Check refuses a value for the job that holds a changed word. The error follows
// "The value of X", and quotes nothing of it.
func (c *Changes) Check(val cty.Value) error {
	val, _ = val.Unmark()
	switch {
	case !val.IsKnown() || val.IsNull():
	case val.Type() == cty.String:
		if origin, changed := c.find(val.AsString()); changed {
			return fmt.Errorf("has text from %s that is not in Unicode's composed form (NFC). Terraform's language composes every string, "+
				"so the command would get other bytes. To pass the exact bytes, have the source give them in base64, "+
				"as filebase64 does for a file, and use -file-base64 or decode them in the command", origin)
		}
	case val.CanIterateElements():
		for key, element := range val.Elements() {
			if err := c.Check(key); err != nil {
				return err
			}
			if err := c.Check(element); err != nil {
				return err
			}
		}
	}
	return nil
}

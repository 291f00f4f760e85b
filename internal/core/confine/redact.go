package confine

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/tflease/tflease/internal/core/match"
)

// Withheld stands for a panic's message that a [Redactor] could not check.
const Withheld = "(withheld)"

const (
	// budget is how many bytes a Redactor reads in its life. That takes some
	// tens of milliseconds.
	budget = 256 << 10
	// stretch is the number of bytes in a row that count as a part of a secret.
	stretch = 6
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
	var stretches *match.Set // of text
	var found match.Set
	for secret := range secrets {
		if !r.spend(1 + len(secret)) {
			return "", false
		}
		if len(secret) < match.MinLength {
			continue
		}
		if stretches == nil {
			if !r.spend(len(text) / 4) {
				return "", false
			}
			stretches = stretchesOf(text)
		}
		quoted := strconv.Quote(string(secret))
		for _, form := range []string{
			string(secret), quoted[1 : len(quoted)-1], fmt.Sprintf("%d", secret), fmt.Sprintf("%#v", secret),
			hex.EncodeToString(secret), base64.StdEncoding.EncodeToString(secret),
		} {
			if len(form) < stretch {
				found.Add(form)
			}
			for at := range stretches.In([]byte(form)) {
				found.Add(form[at.Start:at.End])
			}
		}
	}
	out, _ := match.Replace(nil, []byte(text), found.In([]byte(text)), "(redacted)", 0)
	return strings.ToValidUTF8(string(out), ""), true
}

// spend counts n bytes of work, and reports whether they are within the budget.
func (r *Redactor) spend(n int) bool {
	r.spent += n
	return r.spent <= budget
}

func stretchesOf(text string) *match.Set {
	var stretches match.Set
	for i := range len(text) - stretch + 1 {
		stretches.Add(text[i : i+stretch])
	}
	return &stretches
}

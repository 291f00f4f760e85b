package mask

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tflease/tflease/internal/core/match"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// naive masks a whole text by trying every secret at every place.
func naive(text string, secrets []string) string {
	var out strings.Builder
	done := 0
	for i := range len(text) {
		end := i
		for _, secret := range secrets {
			if strings.HasPrefix(text[i:], secret) {
				end = max(end, i+len(secret))
			}
		}
		switch {
		case i < done:
		case end > i:
			out.WriteString(redact.Placeholder)
		default:
			out.WriteByte(text[i])
		}
		done = max(done, end)
	}
	return out.String()
}

// undecided returns the longest end of text that is the start of a longer secret.
func undecided(text string, secrets []string) int {
	for n := len(text); n > 0; n-- {
		for _, secret := range secrets {
			if len(secret) > n && strings.HasPrefix(secret, text[len(text)-n:]) {
				return n
			}
		}
	}
	return 0
}

// A small alphabet makes secrets overlap, nest and nearly match.
func TestAnySplitGivesTheSameOutput(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		word := func(n int) string {
			b := make([]byte, n)
			for i := range b {
				b[i] = "aab\xff"[r.IntN(4)]
			}
			return string(b)
		}
		secrets := make([]string, 1+r.IntN(4))
		for i := range secrets {
			secrets[i] = word(match.MinLength + r.IntN(24))
		}
		var text string
		for range r.IntN(12) {
			secret := secrets[r.IntN(len(secrets))]
			text += []string{secret, secret[:r.IntN(len(secret))], word(r.IntN(9)), "\n"}[r.IntN(4)]
		}

		m := New()
		m.Set(secrets)
		var s stream
		var got []byte
		for sent := 0; sent < len(text); {
			n := 1 + r.IntN(min(len(text)-sent, 1+r.IntN(40)))
			s.text = append(s.text, text[sent:sent+n]...)
			sent += n
			got = append(got, s.advance(m, false)...)
			if want := undecided(text[:sent], secrets); len(s.text) != want {
				t.Fatalf("seed %d: holds %d bytes of %q, want %d; secrets %q", seed, len(s.text), text[:sent], want, secrets)
			}
		}
		got = append(got, s.advance(m, true)...)
		if want := naive(text, secrets); string(got) != want {
			t.Fatalf("seed %d: %q with %q gives\n%q, want\n%q", seed, text, secrets, got, want)
		}
	}
}

func masked(t *testing.T, m *Masker, text string) string {
	t.Helper()
	var out strings.Builder
	if err := m.Copy(&out, strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(out.String(), redact.Placeholder, "*")
}

func TestRecentGenerationsStayMasked(t *testing.T) {
	m := New()
	if got := masked(t, m, "secret-0;"); got != "secret-0;" {
		t.Errorf("without secrets, got %q", got)
	}
	for generation := range remembered + 1 {
		m.Set([]string{fmt.Sprintf("secret-%d;", generation)})
	}
	if got, want := masked(t, m, "secret-0; secret-1; secret-16; secret-"), "secret-0; * * secret-"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCopyReportsAClosedReader(t *testing.T) {
	r, w := io.Pipe()
	_ = r.Close()
	if err := New().Copy(w, strings.NewReader("text")); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkCopy masks 1,000 secrets, in all their forms, in a log that shows one
// of them on every hundredth line.
func BenchmarkCopy(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 0))
	passwords := make([]string, 1000)
	for i := range passwords {
		for range 24 {
			passwords[i] += string("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-!"[r.IntN(64)])
		}
	}
	var secrets redact.Secrets
	secrets.AddText(passwords...)
	m := New()
	m.Set(secrets.Texts())
	var log []byte
	for line := 0; len(log) < 16<<20; line++ {
		log = fmt.Appendf(log, "2030-01-02T03:04:%02d.%03dZ INFO request %016x for /api/items/%d took %d ms\n",
			line%60, r.IntN(1000), r.Uint64(), r.IntN(1e6), r.IntN(500))
		if line%100 == 0 {
			log = fmt.Appendf(log, "+ PGPASSWORD=%s psql\n", passwords[r.IntN(len(passwords))])
		}
	}
	b.SetBytes(int64(len(log)))
	for b.Loop() {
		if err := m.Copy(io.Discard, bytes.NewReader(log)); err != nil {
			b.Fatal(err)
		}
	}
}

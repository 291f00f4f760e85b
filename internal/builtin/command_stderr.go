package builtin

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tflease/tflease/internal/leaf/redact"
)

const (
	// keptStderr is how much of the end of stderr is searched for secrets, and
	// shownStderr how much of that an error shows.
	keptStderr, shownStderr = 64 << 10, 1 << 10

	// showDelay is how long a running program's stderr waits before it is shown.
	// A program that traces itself prints its value there just before it exits,
	// and only then is the value known as a secret.
	showDelay = time.Second
)

// showIfSlow passes on the lines of stderr until stop is called, or until it is
// too long to be meant for a person. An unfinished line, such as a prompt, is
// passed on once it has stopped growing. A nil show gets nothing.
func showIfSlow(stderr *capture, scrub func(string) string, show func(line string)) (stop func()) {
	if show == nil {
		return func() {}
	}
	var showing sync.WaitGroup
	done := make(chan struct{})
	showing.Go(func() {
		ticker := time.NewTicker(showDelay)
		defer ticker.Stop()
		for shown, waiting := 0, 0; ; { // offsets in stderr
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			text, dropped := stderr.contents()
			if dropped > 0 {
				return
			}
			ripe := text[shown:waiting]
			if len(text) > waiting {
				ripe = ripe[:bytes.LastIndexByte(ripe, '\n')+1]
			}
			shown, waiting = shown+len(ripe), len(text)
			if len(ripe) == 0 {
				continue
			}
			for line := range strings.Lines(scrub(string(ripe))) {
				if strings.TrimSpace(line) != "" {
					show(strings.TrimRight(line, "\r\n"))
				}
			}
		}
	})
	return func() {
		close(done)
		showing.Wait()
	}
}

// lastLines cuts only between lines, since half a secret would not be recognised,
// here or by the host, which knows more of them. A last line that is too long
// is cut between words.
func lastLines(stderr *capture, scrub func(string) string) string {
	kept, dropped := stderr.contents()
	if dropped > 0 {
		_, kept, _ = bytes.Cut(kept, []byte("\n"))
	}
	text := strings.TrimSpace(scrub(string(kept)))
	if len(text) <= shownStderr {
		return text
	}
	text = text[len(text)-shownStderr:]
	if _, lines, ok := strings.Cut(text, "\n"); ok {
		return "...\n" + lines
	}
	_, words, _ := strings.Cut(text, " ")
	return "... " + words
}

// secrets returns what must be kept out of a program's stderr.
func (r runner) secrets(in invocation, stdout []byte) *redact.Secrets {
	secrets := new(redact.Secrets)
	secrets.AddText(slices.Concat(in.secrets, secretsIn(in.stdin), secretsIn(stdout), inheritedSecrets(in.inherited))...)
	for _, value := range r.Env {
		secrets.AddText(valueOr(value, ""))
	}
	return secrets
}

// secretsIn returns text itself, and its strings if it is JSON.
func secretsIn(text []byte) []string {
	return append(stringsIn(decodeJSON(text)), string(bytes.TrimSpace(text)))
}

// secretName matches the variables that hold secrets by custom.
var secretName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)TOKEN|SECRET|PASS|CREDENTIAL|COOKIE|KEY|_(PWD?|PAT|JWT|AUTH|DSN|HEADERS)$|^TF_VAR_`)
})

// inheritedSecrets picks the likely secrets from an environment. To hide all of
// it would also hide the paths and addresses that explain an error.
func inheritedSecrets(environment []string) (secrets []string) {
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		if secretName().MatchString(name) || looksRandom(value) {
			secrets = append(secrets, value)
		}
		if u, err := url.Parse(value); err == nil {
			password, _ := u.User.Password()
			secrets = append(secrets, password)
		}
	}
	return secrets
}

// looksRandom reports whether text is a long word of letters and digits.
func looksRandom(text string) bool {
	const shortest = 16
	return len(text) >= shortest && !strings.ContainsAny(text, ` /\:`) &&
		strings.ContainsAny(text, "0123456789") && strings.ToLower(text) != strings.ToUpper(text)
}

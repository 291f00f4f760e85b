package proc

import (
	"strings"
	"testing"
)

func TestLastWords(t *testing.T) {
	filler := strings.Repeat("filler\n", maxLastWords)
	for name, test := range map[string]struct{ stderr, starts, ends string }{
		"the start of a panic": {"noise\npanic: boom\n\ngoroutine 1\n" + filler + "end\n", "panic: boom\n\ngoroutine 1", "filler"},
		"a fatal error":        {"noise\nfatal error: out of memory\n", "fatal error", "memory"},
		"the last lines":       {"start\n" + filler + "libx.so: not found", "filler", "not found"},
		"no log lines":         {"a\n{\"@message\":\"secret\"}\n2026/01/02 15:04:05 [DEBUG] secret\nb\n", "a\nb", "a\nb"},
		"a failure to listen":  {`{"@level":"error","@message":"plugin init error"}`, `{"@level"`, `init error"}`},
		"no long log line":     {"a\n[DEBUG] " + strings.Repeat("secret", maxLine) + "\nb\n", "a\nb", "a\nb"},
	} {
		var words lastWords
		eachLine(strings.NewReader(test.stderr), words.add)
		if got := words.String(); !strings.HasPrefix(got, test.starts) || !strings.HasSuffix(got, test.ends) || len(got) > 2*maxLastWords {
			t.Errorf("%s: kept %d bytes: %.100q", name, len(got), got)
		}
	}
}

func TestLastWordsOfServingPlugin(t *testing.T) {
	const logs = "2026/01/02 15:04:05 [DEBUG] request:\nAuthorization: secret\n\n2026/01/02 15:04:05 token is secret\n[ERROR] secret\n"
	for _, crash := range []string{"", "panic: boom\n\ngoroutine 1", "thread 'main' panicked at a.rs:1:1:\nboom"} {
		var words lastWords
		words.serve()
		eachLine(strings.NewReader(logs+crash+"\n[ERROR] secret\n"), words.add)
		if got := words.String(); got != crash {
			t.Errorf("kept %q, want %q", got, crash)
		}
	}
}

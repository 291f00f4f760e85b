package backend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/redact"
)

const (
	// killAfter is short, since a tool that only reads has nothing to finish.
	killAfter = time.Second

	maxStderr = 64 << 10
)

// A tool is the user's terraform or tofu, set up to read one state.
type tool struct {
	reader        *Reader
	path          string
	isTofu        bool
	environ       []string
	globalFlags   []string // before the command
	variableFlags []string // after those commands that need the root's variables
	secrets       redact.Secrets
}

// findTools returns those that are installed and can read b, the likelier first.
func (r *Reader) findTools(b location, encrypted bool, origin string) (tools []*tool, err error) {
	names := []string{"terraform", "tofu"}
	if encrypted {
		names = []string{"tofu"}
	} else if r.isForTofu() {
		slices.Reverse(names)
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			tools = append(tools, r.newTool(path, name == "tofu", b))
		}
	}
	if tools == nil {
		return nil, fmt.Errorf("reading %s takes %s on the PATH", origin, strings.Join(names, " or "))
	}
	return tools, nil
}

func (r *Reader) newTool(path string, isTofu bool, b location) *tool {
	t := &tool{reader: r, path: path, isTofu: isTofu}
	// Extra arguments could change what a command does, and a log could hold the state.
	t.environ = slices.DeleteFunc(slices.Clone(r.environ), func(entry string) bool {
		return strings.HasPrefix(entry, "TF_CLI_ARGS") || strings.HasPrefix(entry, "TF_LOG") || strings.HasPrefix(entry, "TF_TEMP_LOG")
	})
	t.environ = append(t.environ, "TF_INPUT=0", "TF_IN_AUTOMATION=1", "CHECKPOINT_DISABLE=1")
	// GitHub's set-up actions wrap the tool in a script that copies its output, and so
	// the state, to this file. Without the variable the script prints it again.
	t.environ = append(t.environ, "GITHUB_OUTPUT="+os.DevNull)
	t.hideArgument("", b.arguments)
	if e := r.encryptionOfRoot(); e != nil {
		for _, m := range longString.FindAllStringSubmatch(strings.Join(e.settings, "\n"), -1) {
			t.secrets.AddText(m[1])
		}
	}
	return t
}

// longString matches what may be a passphrase, which has at least 16 characters.
var longString = regexp.MustCompile(`"([^"\n]{16,})"`)

// isForTofu looks for what only OpenTofu reads or writes.
func (r *Reader) isForTofu() bool {
	for name := range r.root.Sources {
		if strings.HasSuffix(strings.TrimSuffix(name, ".json"), ".tofu") {
			return true
		}
	}
	if len(r.backendReferences()) > 0 {
		return true
	}
	lock, _ := syntax.Read(filepath.Join(r.root.Folder, ".terraform.lock.hcl")) // There may be none.
	return bytes.Contains(lock, []byte(`"tofu init"`)) || bytes.Contains(lock, []byte(`provider "registry.opentofu.org/`))
}

// hide keeps a value out of the tool's error messages.
func (t *tool) hide(v cty.Value) { t.secrets.Add(v.Mark(marks.Sensitive), cty.NilVal) }

// publicArguments say where a state is, and are of use in an error. Any other
// argument of a backend may be a credential.
var publicArguments = []string{"bucket", "container_name", "hostname", "key", "name", "organization", "path", "prefix", "region", "schema_name"}

var connectionPassword = regexp.MustCompile(`password\s*=\s*'?([^\s'&]+)`)

func (t *tool) hideArgument(name string, value any) {
	switch value := value.(type) {
	case string:
		if slices.Contains(publicArguments, name) {
			return
		}
		t.secrets.AddText(value)
		if address, err := url.Parse(value); err == nil {
			password, _ := address.User.Password()
			t.secrets.AddText(password, address.RawQuery)
		}
		if m := connectionPassword.FindStringSubmatch(value); m != nil {
			t.secrets.AddText(m[1])
		}
	case []any:
		for _, element := range value {
			t.hideArgument(name, element)
		}
	case map[string]any:
		for name, member := range value {
			t.hideArgument(name, member)
		}
	}
}

// run returns what a command, such as "state pull", prints. When it returns, the
// tool and all that it started have ended; if we die first, the guardian ends them.
func (t *tool) run(ctx context.Context, command string, flags ...string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout := &boundedBuffer{room: t.reader.maxSize, full: func() { cancel(t.reader.errTooLarge()) }}
	stderr := &boundedBuffer{room: maxStderr, full: func() {}}
	cmd := &exec.Cmd{
		Path: t.path, Args: slices.Concat([]string{t.path}, t.globalFlags, strings.Fields(command), []string{"-no-color"}, flags),
		Dir: t.reader.root.Folder, Env: t.environ, Stdout: stdout, Stderr: stderr, WaitDelay: killAfter,
	}
	marker, release, err := guardian.StartCommand(cmd, killAfter)
	if err == nil {
		defer release()
		job := proc.Job{Root: proc.Identify(cmd.Process.Pid), Marker: marker}
		end := sync.OnceFunc(func() { job.End(killAfter) })
		defer context.AfterFunc(ctx, end)()
		err = cmd.Wait()
		end()
	}
	command = filepath.Base(t.path) + " " + command
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("`%s` was stopped: %w", command, context.Cause(ctx))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // With ErrWaitDelay the tool succeeded, and a child of its kept the pipes open.
		return nil, fmt.Errorf("`%s` failed (%w)%s", command, err, t.explanation(stderr.data))
	}
	return stdout.data, nil
}

// quotedSource matches the lines in which a diagnostic shows source text and values.
var quotedSource = regexp.MustCompile(`(?m)^(\s+\d+:|\s+[│├]|\s+on \S+ line \d+).*\n?`)

// explanation returns the tool's own words, with no secret in them.
func (t *tool) explanation(stderr []byte) string {
	text := strings.TrimSpace(t.secrets.Scrub(string(quotedSource.ReplaceAll(stderr, nil))))
	if text == "" {
		return ""
	}
	return ":\n\n" + text
}

// A boundedBuffer drops each write that it has no room for, and all after it.
type boundedBuffer struct {
	data []byte
	room int64
	full func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.room -= int64(len(p))
	if b.room < 0 {
		b.full()
	} else {
		b.data = append(b.data, p...)
	}
	return len(p), nil
}

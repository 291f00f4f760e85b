package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/lang/config"
)

// fakeTool journals its arguments, and then runs the script "behaviour" of the root's folder.
const fakeTool = "#!/bin/sh\necho \"${0##*/} $*\" >>calls\n. ./behaviour\n"

// pgFolder is a root that was initialised with the pg backend, with only the named tools on our PATH.
func pgFolder(t *testing.T, behaviour string, tools ...string) *folder {
	f := newFolder(t, "terraform {\n backend \"pg\" {}\n}")
	f.write(".terraform/terraform.tfstate", `{"backend": {"type": "pg", "config": {"conn_str": "postgres://me:`+secret+`@db", "schema_name": "states"}}}`)
	f.write("behaviour", behaviour)
	f.write("pulled", stateWith("pulled"))
	for _, name := range tools {
		f.write("bin/"+name, fakeTool)
	}
	f.environ = []string{"PATH=/usr/bin:/bin"}
	t.Setenv("PATH", filepath.Join(f.dir, "bin"))
	return f
}

// called requires the calls since it was last used, with PRIVATE for a folder of ours.
func (f *folder) called(want ...string) {
	f.t.Helper()
	path := filepath.Join(f.dir, "calls")
	var got []string
	for line := range strings.Lines(string(must(os.ReadFile(path)))) {
		words := strings.Fields(line)
		for i, word := range words {
			if before, _, ok := strings.Cut(word, f.private); ok {
				words[i] = before + "PRIVATE"
			}
		}
		got = append(got, strings.Join(words, " "))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		f.t.Errorf("the calls are\n%q, want\n%q", got, want)
	}
	must(0, os.Remove(path))
}

const obliging = `case "$*" in *list*) printf '* default\n  eu\n\n';; *pull*) cat pulled;; esac`

func TestPull(t *testing.T) {
	f := pgFolder(t, `[ -z "$TF_LOG$TF_CLI_ARGS_state" ] && [ "$GITHUB_OUTPUT" = /dev/null ] || exit 1;`+obliging, "terraform", "tofu")
	f.environ = append(f.environ, "TF_LOG=trace", "TF_CLI_ARGS_state=-x", "GITHUB_OUTPUT=step")
	f.has("pulled")
	f.called("terraform state pull -no-color")

	f.write(".terraform.lock.hcl", `provider "registry.opentofu.org/a/b" {}`)
	f.write(".terraform/environment", "eu")
	f.has("pulled")
	f.called("tofu workspace list -no-color", "tofu state pull -no-color")

	f.write(".terraform/environment", "e")
	f.refuses(`The workspace "e" of the pg backend cannot be read: it does not exist`)
	f.called("tofu workspace list -no-color")

	must(0, os.Remove(filepath.Join(f.dir, "bin/tofu")))
	f.write(".terraform/environment", "default")
	f.write("pulled", `{"version": 4, "serial": 0, "lineage": "", "outputs": {}, "resources": []}`)
	f.lacks(`no state in the workspace "default" of the pg backend`)
	f.environ = append(f.environ, "TF_ENCRYPTION=state {}")
	f.refuses("takes tofu on the PATH")
}

func TestPullTriesTheOtherTool(t *testing.T) {
	f := pgFolder(t, `[ "${0##*/}" = tofu ] || { echo "init required" >&2; exit 1; };`+obliging, "terraform", "tofu")
	f.has("pulled")
	f.called("terraform state pull -no-color", "tofu state pull -no-color")
	f.write(".terraform/environment", "typo")
	f.refuses("init required", "With tofu instead", "it does not exist")
}

func TestPullGivesTofuOnlyTheVariablesThatItNeeds(t *testing.T) {
	f := pgFolder(t, `cp "${4#-var-file=}" given;`+obliging, "terraform", "tofu")
	f.write("main.tf", "variable \"used\" {}\nvariable \"other\" {}\nlocals { l = var.used }\nterraform {\n backend \"pg\" { conn_str = local.l }\n}")
	f.vars = []config.VarArg{{Text: "used=${a}"}, {Text: "other=b"}}
	f.has("pulled")
	f.called("tofu state pull -no-color -var-file=PRIVATE")
	if given := string(must(os.ReadFile(filepath.Join(f.dir, "given")))); given != "used = \"$${a}\"\n" {
		t.Errorf("tofu was given %q", given)
	}
}

func TestPullGivesTheVariablesOfModuleSources(t *testing.T) {
	for tool, want := range map[string]string{"terraform": "", "tofu": " -var-file=PRIVATE"} {
		f := pgFolder(t, `[ -z "$4" ] || sort "${4#-var-file=}" | tr -d ' ' >given;`+obliging, tool)
		f.write("variables.tf", "variable \"a\" { const = true }\nvariable \"b\" {}\nvariable \"other\" {}\n"+
			"module \"m\" {\n source = \"./m\"\n name = var.b\n}")
		f.write("m/main.tf", "variable \"name\" {}\nmodule \"n\" { source = \"./${var.name}\" }")
		f.write(".terraform/environment", "eu")
		f.vars = []config.VarArg{{Text: "a=1"}, {Text: "b=n"}, {Text: "other=2"}}
		f.has("pulled")
		f.called(tool+" workspace list -no-color"+want, tool+" state pull -no-color -var-file=PRIVATE")
		if given := string(must(os.ReadFile(filepath.Join(f.dir, "given")))); given != "a=\"1\"\nb=\"n\"\n" {
			t.Errorf("%s was given %q", tool, given)
		}
	}
}

func TestRemoteKeepsArgumentsPrivate(t *testing.T) {
	f := pgFolder(t, `cp "${1#-chdir=}/backend.tf.json" .; env >>environ;`+obliging, "terraform")
	ca := f.write("ca.pem", "")
	const src = "backend = \"consul\"\nworkspace = \"eu\"\nconfig = { access_token = secret, ca_file = \"ca.pem\", path = \"ca.pem\", gzip = null }"
	r := f.reader()
	for range 2 {
		if _, diags := r.Remote(t.Context(), remoteAddr("data.terraform_remote_state.a"), remoteConfig(src)); diags != nil {
			t.Fatal(diags)
		}
	}
	f.called("terraform -chdir=PRIVATE init -no-color -input=false -lock=false -get=false -plugin-dir=.",
		"terraform -chdir=PRIVATE workspace list -no-color", "terraform -chdir=PRIVATE state pull -no-color")
	want := fmt.Sprintf(`{"terraform":{"backend":{"consul":{"access_token":%q,"ca_file":%q,"path":"ca.pem"}}}}`, secret, ca)
	if got := string(must(os.ReadFile(filepath.Join(f.dir, "backend.tf.json")))); got != want {
		t.Errorf("the private root is %s", got)
	}
	if strings.Contains(string(must(os.ReadFile(filepath.Join(f.dir, "environ")))), secret) {
		t.Error("an argument is in the environment")
	}
}

func TestRemoteWithAnEmptyWorkspace(t *testing.T) {
	f := pgFolder(t, obliging, "terraform")
	f.remoteRefuses("backend = \"pg\"\nworkspace = \"\"", "workspace is empty")
	f.remoteHas("backend = \"local\"\nworkspace = \"\"\nconfig = { path = \"pulled\" }", "pulled")
}

func TestPullFails(t *testing.T) {
	f := pgFolder(t, `cat pulled; printf 'Error: no schema states for `+secret+`\n  on main.tf line 1:\n  1: a = "hunter2"\n' >&2; exit 3`, "terraform")
	f.refuses("`terraform state pull` failed (exit status 3)", "no schema states for")
	f.remoteRefuses("backend = \"pg\"\nconfig = { conn_str = \"user=me password="+secret+"\" }", "`terraform init` failed")

	f.write("behaviour", "exec yes hunter2")
	r := f.reader()
	r.maxSize = 1 << 20
	_, diags := r.Root(t.Context())
	wantError(t, diags, "over the limit of 1 MiB")

	f.write("behaviour", "exec sleep 600")
	r = f.reader()
	r.timeout = 50 * time.Millisecond
	_, diags = r.Root(t.Context())
	wantError(t, diags, "timed out after 50ms")
}

func TestPullEndsWithItsChildren(t *testing.T) {
	f := pgFolder(t, "sleep 600 & echo $! >child; wait", "terraform")
	fifo := filepath.Join(f.dir, "child")
	must(0, syscall.Mkfifo(fifo, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	child := make(chan proc.ID, 1)
	go func() {
		defer cancel()
		child <- proc.Identify(must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(fifo)))))))
	}()
	_, diags := f.reader().Root(ctx)
	wantError(t, diags, "was stopped: context canceled")
	if (<-child).Running() {
		t.Error("the tool's child is still running")
	}
}

func TestStateFromAPipe(t *testing.T) {
	f := newFolder(t, "")
	reading, writing, err := os.Pipe()
	must(0, err)
	f.file = fmt.Sprint("/dev/fd/", reading.Fd())
	r := f.reader()
	r.timeout = 20 * time.Millisecond
	_, diags := r.Root(t.Context())
	wantError(t, diags, "timed out")

	must(writing.WriteString(stateWith("piped")))
	must(0, writing.Close())
	f.has("piped")
	must(0, reading.Close())

	f.file = "/dev/zero"
	r = f.reader()
	r.maxSize = 1 << 20
	_, diags = r.Root(t.Context())
	wantError(t, diags, "over the limit of 1 MiB")
}

func TestNamedPipeWaitsForItsWriter(t *testing.T) {
	f := newFolder(t, "")
	f.file = filepath.Join(f.dir, "pipe")
	must(0, syscall.Mkfifo(f.file, 0o600))
	r := f.reader()
	r.timeout = 20 * time.Millisecond
	_, diags := r.Root(t.Context())
	wantError(t, diags, "timed out")

	f.file = filepath.Join(f.dir, "other")
	must(0, syscall.Mkfifo(f.file, 0o600))
	time.AfterFunc(50*time.Millisecond, func() { f.write("other", stateWith("late")) })
	f.has("late")

	f.file = filepath.Join(f.dir, "empty")
	must(0, syscall.Mkfifo(f.file, 0o600))
	time.AfterFunc(50*time.Millisecond, func() { f.write("empty", "") })
	f.lacks()
}

func TestWaitForARemovedPipeEnds(t *testing.T) {
	f := newFolder(t, "")
	pipe := filepath.Join(f.dir, "pipe")
	must(0, syscall.Mkfifo(pipe, 0o600))
	r := f.reader()
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, func() {
		defer cancel()
		must(0, os.Remove(pipe))
	})
	// On a busy machine the pipe may be gone before it is opened.
	if _, err := r.readFile(ctx, pipe); !errors.Is(err, context.Canceled) && !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

// The end of the context can fall between any two steps of the read.
func TestInterruptedReadNamesItsCause(t *testing.T) {
	f := newFolder(t, "")
	pipe := filepath.Join(f.dir, "pipe")
	must(0, syscall.Mkfifo(pipe, 0o600))
	r := f.reader()
	cause := errors.New("interrupted")
	for range 2000 {
		ctx, cancel := context.WithCancelCause(t.Context())
		go cancel(cause)
		if _, err := r.readFile(ctx, pipe); !errors.Is(err, cause) {
			t.Fatalf("got %v, want %v", err, cause)
		}
	}
}

// A file server, such as Samba, takes a kernel lease on a file that a client has open.
func TestStateUnderAKernelLease(t *testing.T) {
	f := newFolder(t, "")
	f.write("shared", stateWith("leased"))
	f.file = filepath.Join(f.dir, "shared")
	server := must(os.OpenFile(f.file, os.O_RDWR, 0))
	wanted := make(chan os.Signal, 1)
	signal.Notify(wanted, syscall.SIGIO)
	defer signal.Stop(wanted)
	if _, err := unix.FcntlInt(server.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		t.Skipf("this file system gives no lease: %v", err)
	}
	go func() {
		select {
		case <-wanted:
		case <-t.Context().Done():
		}
		must(0, server.Close())
	}()
	f.has("leased")
}

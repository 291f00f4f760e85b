//go:build unix

package funcs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/sys/unix"
)

func TestPipeIsNeverOpened(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	ctx := &hcl.EvalContext{Functions: Library{Dir: dir}.Table()}
	for _, src := range []string{`file("pipe")`, `filesha1("pipe")`, `fileexists("pipe")`, `templatefile("pipe", {})`, `try(file("pipe"), "")`} {
		if got := failure(t, ctx, src); !strings.Contains(got, "not a regular file") {
			t.Errorf("%s: %s", src, got)
		}
	}
	for _, src := range []string{`fileset(".", "**")`, `fileset("pipe", "*")`, `fileset(".", "*/*")`} {
		if got := evaluate(t, ctx, src); got.LengthInt() != 0 {
			t.Errorf("%s = %#v", src, got)
		}
	}
}

func TestFileSetEndsInALoopOfLinks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i := range 20 {
		must(t, os.WriteFile(filepath.Join(dir, "z"+strconv.Itoa(i)), nil, 0o600))
	}
	must(t, os.Symlink(".", filepath.Join(dir, "a")))
	must(t, os.Symlink(".", filepath.Join(dir, "b")))
	ctx := &hcl.EvalContext{Functions: newTable(newFolder(dir, smallLimits()))}
	if got := failure(t, ctx, `can(fileset(".", "**/x"))`); !strings.Contains(got, "directory entries") {
		t.Error(got)
	}
}

func TestParentOfALinkedFolder(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	writeFiles(t, top, map[string]string{"x": "beside the link", "real/x": "beside the folder", "real/root/main.tf": ""})
	link := filepath.Join(top, "link")
	must(t, os.Symlink("real/root", link))
	t.Chdir(link)
	ctx := &hcl.EvalContext{Functions: Library{Dir: link}.Table()}
	for _, src := range []string{
		`file("../x") == "beside the folder"`, `fileset("..", "*/*.tf") == toset(["root/main.tf"])`,
		`abspath(".") == ` + strconv.Quote(link),
	} {
		if evaluate(t, ctx, src).False() {
			t.Errorf("%s is false", src)
		}
	}
}

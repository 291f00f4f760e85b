//go:build unix

package secretdir

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFiles makes a stage in target. kill drops its lock, as the death of its process would.
func newFiles(t *testing.T, target string) (f *Files, kill func()) {
	t.Helper()
	f = &Files{Stage: filepath.Join(target, "."+NewName()), Mode: 0o600}
	must(t, os.Mkdir(f.Stage, 0o700))
	must(t, f.Check(nil))
	t.Cleanup(f.claim.Release)
	return f, f.claim.Release
}

// wantFiles compares the regular files in target, and requires that the rest are so many stages.
func wantFiles(t *testing.T, target string, stages int, want map[string]string) {
	t.Helper()
	entries, err := os.ReadDir(target)
	must(t, err)
	got := map[string]string{}
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			text, err := os.ReadFile(filepath.Join(target, entry.Name()))
			must(t, err)
			got[entry.Name()] = string(text)
		}
	}
	if !maps.Equal(got, want) || len(entries) != len(want)+stages {
		t.Errorf("the folder has %v with the files %q, want %d stages and %q", entries, got, stages, want)
	}
}

func TestWriteAndRemove(t *testing.T) {
	target := filepath.Join(t.TempDir(), "odd [name]*")
	must(t, os.Mkdir(target, 0o700))
	must(t, os.WriteFile(filepath.Join(target, "theirs"), []byte("t"), 0o600))
	f, _ := newFiles(t, target)
	must(t, f.Write(map[string]string{"a": "1", "b": "1", "c": "1"}))
	before, err := os.Stat(filepath.Join(target, "b"))
	must(t, err)
	for i := range 5 {
		must(t, f.Write(map[string]string{"a": strconv.Itoa(i), "b": "1", "d": "new"}))
	}
	wantFiles(t, target, 1, map[string]string{"theirs": "t", "a": "4", "b": "1", "d": "new"})
	if after, err := os.Stat(filepath.Join(target, "b")); err != nil || !os.SameFile(before, after) {
		t.Errorf("the file that stayed the same was rewritten: %v", err)
	}
	if kept, _ := os.ReadDir(f.Stage); len(kept) != 4 {
		t.Errorf("the stage keeps %v, want two versions, the link and the mark", kept)
	}
	must(t, Remove(f.Stage))
	wantFiles(t, target, 0, map[string]string{"theirs": "t"})
}

// Whichever file is read second is never the older.
func TestFilesSwitchTogether(t *testing.T) {
	target := t.TempDir()
	f, _ := newFiles(t, target)
	write := func(n int) error { return f.Write(map[string]string{"cert": strconv.Itoa(n), "key": strconv.Itoa(n)}) }
	must(t, write(0))
	written := make(chan error, 1)
	go func() {
		var err error
		for n := 1; n <= 300 && err == nil; n++ {
			err = write(n)
		}
		written <- err
	}()
	for latest := 0; len(written) == 0; {
		for _, name := range []string{"cert", "key"} {
			text, err := os.ReadFile(filepath.Join(target, name))
			if err != nil {
				continue // This writer, unlike a real one, can pass two versions within one open.
			}
			n, err := strconv.Atoi(string(text))
			if err != nil || n < latest {
				t.Errorf("%s has %q after version %d was seen", name, text, latest)
			}
			latest = n
		}
	}
	must(t, <-written)
	wantFiles(t, target, 1, map[string]string{"cert": "300", "key": "300"})
}

func TestOthersFilesAreLeftAlone(t *testing.T) {
	target := t.TempDir()
	theirs := func(name string) {
		must(t, os.WriteFile(filepath.Join(target, "draft"), []byte("t"), 0o600))
		must(t, os.Rename(filepath.Join(target, "draft"), filepath.Join(target, name)))
	}
	theirs("key")
	f, _ := newFiles(t, target)
	for _, err := range []error{f.Check([]string{"key"}), f.Write(map[string]string{"cert": "1", "key": "1"})} {
		if err == nil || !strings.Contains(err.Error(), `key" exists`) {
			t.Errorf("got %v", err)
		}
	}
	must(t, f.Write(map[string]string{"cert": "1"}))
	theirs("cert")
	if f.Write(map[string]string{"cert": "2"}) == nil {
		t.Error("a file that took the place of ours was overwritten")
	}
	must(t, Remove(f.Stage))
	wantFiles(t, target, 0, map[string]string{"cert": "t", "key": "t"})
}

func TestInOurOwnFolderARewrittenFileIsReplaced(t *testing.T) {
	target := t.TempDir()
	f, _ := newFiles(t, target)
	f.Exclusive = true
	must(t, f.Write(map[string]string{"a": "1", "b": "1"}))
	for _, name := range []string{"a", "b"} {
		must(t, os.Remove(filepath.Join(target, name)))
		must(t, os.WriteFile(filepath.Join(target, name), []byte("t"), 0o600))
	}
	must(t, f.Write(map[string]string{"a": "2"}))
	wantFiles(t, target, 1, map[string]string{"a": "2"})
}

func TestSweepTakesOnlyWhatTheDeadLeft(t *testing.T) {
	target := t.TempDir()
	live, _ := newFiles(t, target)
	dead, kill := newFiles(t, target)
	must(t, live.Write(map[string]string{"live": "1"}))
	must(t, dead.Write(map[string]string{"dead": "1", "switching": "1"}))
	s := stage{name: filepath.Base(dead.Stage)}
	must(t, os.Remove(filepath.Join(target, "switching")))
	must(t, os.Symlink(s.link("switching"), filepath.Join(target, "switching")))
	must(t, os.Mkdir(filepath.Join(target, NewName()), 0o700)) // about to be held
	Sweep(target)
	if entries, _ := os.ReadDir(target); len(entries) != 6 {
		t.Errorf("while all are alive, the folder has %v", entries)
	}
	kill()
	Sweep(target)
	wantFiles(t, target, 2, map[string]string{"live": "1"})
}

func TestDeletedStageIsMadeAgain(t *testing.T) {
	for _, deleted := range []string{".", "v1", "v1/a", "v1/b", currentLink, heldFile} {
		t.Run(deleted, func(t *testing.T) {
			target := t.TempDir()
			f, kill := newFiles(t, target)
			must(t, f.Write(map[string]string{"a": "1", "b": "1", "c": "1"}))
			must(t, os.RemoveAll(filepath.Join(f.Stage, deleted)))
			must(t, f.Write(map[string]string{"a": "2", "b": "1"}))
			Sweep(target)
			wantFiles(t, target, 1, map[string]string{"a": "2", "b": "1"})
			kill()
			Sweep(target)
			wantFiles(t, target, 0, nil)
		})
	}
}

func TestWithoutTheStageOursAreStillToldFromOthers(t *testing.T) {
	target := t.TempDir()
	f, _ := newFiles(t, target)
	must(t, f.Write(map[string]string{"a": "1", "b": "1"}))
	must(t, os.RemoveAll(f.Stage))
	must(t, os.Remove(filepath.Join(target, "b")))
	must(t, os.WriteFile(filepath.Join(target, "b"), []byte("t"), 0o600)) // often with the same inode number
	if f.Write(map[string]string{"a": "2", "b": "2"}) == nil {
		t.Error("a file that took the place of ours was overwritten")
	}

	must(t, os.RemoveAll(f.Stage))
	must(t, os.Mkdir(f.Stage, 0o700))
	if f.Write(map[string]string{"a": "2"}) == nil {
		t.Error("a folder that took the place of the stage was used")
	}
	must(t, os.Remove(f.Stage))
	must(t, f.Remove())
	wantFiles(t, target, 0, map[string]string{"b": "t"})
}

func TestModeAndOwner(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	target := t.TempDir()
	f, _ := newFiles(t, target)
	want := Owner{os.Geteuid(), os.Getegid()}
	if want.UID == 0 {
		want = Owner{1234, 5678}
	}
	f.Mode, f.Owner = 0o640, &want
	must(t, f.Write(map[string]string{"key": "1"}))
	var modes []os.FileMode
	for _, path := range []string{f.Stage, filepath.Join(f.Stage, currentLink), filepath.Join(target, "key")} {
		info, err := os.Stat(path)
		must(t, err)
		modes = append(modes, info.Mode().Perm())
		if stat := info.Sys().(*syscall.Stat_t); !info.IsDir() && (Owner{int(stat.Uid), int(stat.Gid)}) != want {
			t.Errorf("the owner is %d:%d, want %v", stat.Uid, stat.Gid, want)
		}
	}
	if want := []os.FileMode{0o711, 0o711, 0o640}; !slices.Equal(modes, want) {
		t.Errorf("the modes are %v, want %v", modes, want)
	}
}

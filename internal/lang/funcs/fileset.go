package funcs

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// setFunc is fileset. As in Terraform, its two arguments make one pattern, so a
// wildcard works in either.
func (d folder) setFunc() function.Function {
	return typedFunc(cty.Set(cty.String), stringParams("path", "pattern"), nil, func(args []cty.Value) (cty.Value, error) {
		base := d.join(args[0].AsString())
		s := search{limit: d.dirEntries}
		if err := s.walk(d.split(filepath.Join(base, args[1].AsString()))); err != nil {
			return cty.NilVal, err
		}
		files := cty.NewValueSet(cty.String)
		for _, path := range s.matches {
			info, err := os.Stat(path)
			if err != nil {
				return cty.NilVal, faultf(noArg, "a name that matches cannot be followed").quoting("%v", err)
			}
			if name, err := filepath.Rel(base, path); err == nil && info.Mode().IsRegular() {
				files.Add(cty.StringVal(filepath.ToSlash(name)))
			}
		}
		return cty.SetValFromValueSet(files), nil
	})
}

// split gives the folder to start from, and the parts of a pattern below it. What
// the pattern shares with d's own path has no wildcards, whatever its characters.
func (d folder) split(pattern string) (start string, parts []string) {
	rest, err := filepath.Rel(d.path, pattern)
	start = d.path
	if err != nil { // it is on another volume
		start = filepath.VolumeName(pattern) + string(filepath.Separator)
		rest = strings.TrimPrefix(pattern, start)
	}
	return start, strings.Split(rest, string(filepath.Separator))
}

// A search finds what doublestar.Glob would, in the version that Terraform has.
// Glob itself has no limit, and never ends among links that form loops.
type search struct {
	matches        []string
	entries, limit int
}

func (s *search) walk(path string, parts []string) error {
	if len(parts) == 0 {
		if _, err := os.Lstat(path); err == nil {
			s.matches = append(s.matches, path)
		}
		return nil
	}
	if !strings.ContainsAny(parts[0], `*?[{\`) {
		return s.walk(filepath.Join(path, parts[0]), parts[1:])
	}
	if !isFolder(path) { // opening a pipe to list it would wait for a writer
		return nil
	}
	entries, _ := os.ReadDir(path) // Terraform passes over what it cannot list
	s.entries += len(entries)
	if s.entries > s.limit {
		return unsupportedf("the search passed the limit of %d directory entries; a symbolic link may form a loop", s.limit)
	}
	if parts[0] == "**" {
		if err := s.descend(path, entries, parts); err != nil || len(parts) == 1 {
			return err
		}
		parts = parts[1:]
	}
	for _, entry := range entries {
		matches, err := doublestar.Match(parts[0], entry.Name())
		if err != nil {
			return faultf(1, "not a valid pattern").quoting("%q", parts[0])
		}
		if !matches {
			continue
		}
		if err := s.walk(filepath.Join(path, entry.Name()), parts[1:]); err != nil {
			return err
		}
	}
	return nil
}

// descend applies parts, which start with **, to each folder among entries. At the
// end of a pattern, ** also matches every file.
func (s *search) descend(dir string, entries []fs.DirEntry, parts []string) error {
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil: // a broken link
		case info.IsDir():
			if err := s.walk(path, parts); err != nil {
				return err
			}
		case len(parts) == 1:
			s.matches = append(s.matches, path)
		}
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Package environ turns values into a command's environment variables and
// private files. None of its errors quotes a value.
package environ

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// Value is something to give to the command.
type Value struct {
	Name   string
	File   bool      // the variable is set to the path of a file that holds the value
	Base64 bool      // with File: the value is the base64 of what the file holds
	Spread bool      // a map or object with no Name, whose every element is a variable
	Value  cty.Value // wholly known
	Range  hcl.Range // of its expression
}

// Settings are values as text, by the name of their variable.
type Settings map[string]setting

type setting struct {
	text   string
	null   bool
	file   bool
	base64 bool // text has been decoded
	spread bool
}

// label names a variable in a message. The keys of a secret map are secret too.
func (s setting) label(name string) string {
	if s.spread {
		return "an element of -env-from"
	}
	return name
}

// Encode checks the given values and turns them into text. A value with a name wins over
// the element of a spread one, and a later spread value over an earlier.
func Encode(given []Value) (Settings, hcl.Diagnostics) {
	settings := Settings{}
	var diags hcl.Diagnostics
	for _, v := range given {
		v.Value, _ = v.Value.UnmarkDeep()
		if v.Spread {
			diags = append(diags, settings.spread(v)...)
		} else {
			diags = append(diags, settings.set(v)...)
		}
	}
	return settings, diags
}

func (ss Settings) spread(v Value) hcl.Diagnostics {
	if v.Value.IsNull() {
		return nil
	}
	if ty := v.Value.Type(); !ty.IsMapType() && !ty.IsObjectType() {
		return diag.Errorf(&v.Range, "Invalid -env-from argument", "-env-from takes a map or an object, not a value of type %s.", ty.FriendlyName())
	}
	for key, element := range v.Value.Elements() {
		name := key.AsString()
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == '=' || unicode.IsSpace(r) || unicode.IsControl(r) }) {
			return diag.Errorf(&v.Range, "Invalid -env-from argument",
				`A key is empty, or has a space, a control character or "=", so it cannot name an environment variable.`)
		}
		if earlier, ok := ss[name]; ok && !earlier.spread {
			continue
		}
		if diags := ss.set(Value{Name: name, Spread: true, Value: element, Range: v.Range}); diags != nil {
			return diags
		}
	}
	return nil
}

func (ss Settings) set(v Value) hcl.Diagnostics {
	s := setting{null: v.Value.IsNull(), file: v.File, base64: v.Base64, spread: v.Spread}
	var err error
	s.text, err = encode(v.Value)
	if err != nil {
		return diag.Errorf(&v.Range, "Value cannot be written as text", "The value for %s %v.", s.label(v.Name), err)
	}
	if s.base64 && !s.null {
		decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(s.text))
		if err != nil || v.Value.Type() != cty.String {
			return diag.Errorf(&v.Range, "Invalid -file-base64 argument", "The value for %s is not a string in standard base64, with padding.", v.Name)
		}
		s.text = string(decoded)
	}
	if err := fits(v.Name, s.text); err != nil && !s.file {
		name := v.Name
		if s.spread {
			name = "NAME"
		}
		return diag.Errorf(&v.Range, "Value does not fit in an environment variable",
			"The value for %s %v. Pass it with -file %[3]s=EXPR, which sets %[3]s to the path of a private file.", s.label(v.Name), err, name)
	}
	ss[v.Name] = s
	return nil
}

// Equal reports whether a command would get the same from both.
func (ss Settings) Equal(other Settings) bool { return maps.Equal(ss, other) }

// Texts returns the text of every value.
func (ss Settings) Texts() []string {
	var texts []string
	for _, s := range ss {
		texts = append(texts, s.text)
	}
	return texts
}

// Decoded returns the contents of the files whose values were in base64. They are
// secrets that no value of the run holds.
func (ss Settings) Decoded() []string {
	var texts []string
	for _, s := range ss {
		if s.base64 {
			texts = append(texts, s.text)
		}
	}
	return texts
}

// Outdated describes the variables that a command which was started with ss
// has wrong once next is written. A file's path stays the same.
func (ss Settings) Outdated(next Settings) []string {
	labels := map[string]bool{}
	for _, side := range []Settings{ss, next} {
		for name, s := range side {
			was, is := ss[name], next[name]
			if was != is && (!s.file || was.null != is.null) {
				labels[s.label(name)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(labels))
}

// Environment returns inherited with the settings made in it, and those that are
// null removed. paths are those that [Folder.Write] returned.
func (ss Settings) Environment(inherited []string, paths map[string]string) []string {
	replaced := map[string]bool{}
	for name := range ss {
		replaced[canonical(name)] = true
	}
	env := []string{} // to os/exec, nil means this process's whole environment
	for _, entry := range inherited {
		if !replaced[nameOf(entry)] {
			env = append(env, entry)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ss)) {
		switch s := ss[name]; {
		case s.null:
		case s.file:
			env = append(env, name+"="+paths[name])
		default:
			env = append(env, name+"="+s.text)
		}
	}
	return env
}

// Without returns the entries of env whose names match none of globs.
func Without(env, globs []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		// To path.Match, "*" stops at a slash.
		name := strings.ReplaceAll(nameOf(entry), "/", "_")
		return slices.ContainsFunc(globs, func(glob string) bool {
			matched, _ := path.Match(canonical(glob), name) // a malformed glob matches nothing
			return matched
		})
	})
}

// encode returns a string as it is and anything else as JSON, which for a
// number or a boolean is its plain text.
func encode(v cty.Value) (string, error) {
	switch {
	case v.IsNull():
		return "", nil
	case v.Type() == cty.String:
		return v.AsString(), nil
	}
	for _, part := range cty.DeepValues(v) {
		if part.Type() != cty.Number || part.IsNull() {
			continue
		}
		// The text of 1e999999999 would take hours to write.
		if n := part.AsBigFloat(); n.IsInf() || values.CheckNumber(n) != nil {
			return "", errors.New("holds a number that is infinite or has thousands of digits")
		}
	}
	encoded, err := ctyjson.Marshal(v, v.Type())
	if err != nil {
		return "", errors.New("has no JSON form")
	}
	return string(encoded), nil
}

// fits checks the limits on one variable. The limit on all of them together
// shows only when the command is started.
func fits(name, text string) error {
	if strings.ContainsRune(text, 0) {
		return errors.New("holds a NUL character")
	}
	switch runtime.GOOS {
	case "linux":
		if limit := 32*os.Getpagesize() - len(name+"=\x00"); len(text) > limit {
			return fmt.Errorf("is longer than the %d bytes that Linux allows", limit)
		}
	case "windows":
		if limit := 32766; len(utf16.Encode([]rune(text))) > limit {
			return fmt.Errorf("is longer than the %d characters that Windows allows", limit)
		}
	}
	return nil
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return canonical(name)
}

// canonical gives the names that the system takes for one the same form.
func canonical(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

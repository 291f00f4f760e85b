// Package environ turns values into a command's environment variables and
// private files. None of its errors quotes a value.
package environ

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/internal/lang/engine"
)

// maxExponent bounds a number's binary exponent, at about 10^±4932. The text of
// 1e999999999 would take hours to write.
const maxExponent = 1 << 14

// Build returns base with the values set in it, or unset if they are null. The
// values meant for files are written to folder.
func Build(base []string, values []engine.Value, folder *Folder) ([]string, hcl.Diagnostics) {
	env := slices.Clone(base)
	var diags hcl.Diagnostics
	for _, v := range values {
		env = slices.DeleteFunc(env, func(entry string) bool { return isNamed(entry, v.Name) })
		if v.Value.IsNull() {
			continue
		}
		text, problem := setting(v, folder)
		if problem != nil {
			problem.Severity, problem.Subject = hcl.DiagError, &v.Range
			diags = append(diags, problem)
			continue
		}
		env = append(env, v.Name+"="+text)
	}
	if diags.HasErrors() {
		return nil, diags
	}
	return env, nil
}

// setting returns what the variable is set to: the value, or its file's path.
func setting(v engine.Value, folder *Folder) (string, *hcl.Diagnostic) {
	text, err := encode(v.Value)
	if err != nil {
		return "", &hcl.Diagnostic{
			Summary: "Value cannot be written as text",
			Detail:  fmt.Sprintf("The value for %s %v.", v.Name, err),
		}
	}
	if v.File {
		path, err := folder.write(v.Name, text)
		if err != nil {
			return "", &hcl.Diagnostic{
				Summary: "Cannot write the file",
				Detail:  fmt.Sprintf("The file for %s could not be written: %v.", v.Name, err),
			}
		}
		return path, nil
	}
	if err := fits(v.Name, text); err != nil {
		return "", &hcl.Diagnostic{
			Summary: "Value does not fit in an environment variable",
			Detail:  fmt.Sprintf("The value for %s %v. Pass it with -file %[1]s=EXPR, which sets %[1]s to the path of a private file.", v.Name, err),
		}
	}
	return text, nil
}

// encode returns a string as it is and anything else as JSON, which for a
// number or a boolean is its plain text.
func encode(v cty.Value) (string, error) {
	if v.Type() == cty.String {
		return v.AsString(), nil
	}
	for _, part := range cty.DeepValues(v) {
		if part.Type() != cty.Number || part.IsNull() {
			continue
		}
		n := part.AsBigFloat()
		if exp := n.MantExp(nil); n.IsInf() || exp > maxExponent || exp < -maxExponent {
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

func isNamed(entry, name string) bool {
	key, _, _ := strings.Cut(entry, "=")
	return key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name)
}

package environ

import (
	"math/big"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

func TestNumbersWithoutText(t *testing.T) {
	huge := cty.NumberVal(new(big.Float).SetMantExp(big.NewFloat(1), 1<<30))
	for _, v := range []cty.Value{cty.PositiveInfinity, huge, cty.ListVal([]cty.Value{cty.NumberIntVal(1).Divide(huge)})} {
		if _, diags := Encode([]Value{{Name: "N", Value: v}}); !strings.Contains(diags.Error(), "thousands of digits") {
			t.Errorf("diagnostics: %v", diags)
		}
	}
}

// The kernel takes the longest value that Encode accepts.
func TestLongestValue(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the limit is Linux's")
	}
	longest := strings.Repeat("x", 32*os.Getpagesize()-3)
	settings, diags := Encode([]Value{{Name: "V", Value: cty.StringVal(longest)}})
	cmd := exec.Command("true")
	cmd.Env = settings.Environment(nil, nil)
	if err := cmd.Run(); err != nil || diags.HasErrors() {
		t.Errorf("at the limit: %v, %v", err, diags)
	}
	if _, diags = Encode([]Value{{Name: "V", Value: cty.StringVal(longest + "x")}}); !strings.Contains(diags.Error(), "-file V=EXPR") {
		t.Errorf("past the limit: %v", diags)
	}
}

func TestOutdated(t *testing.T) {
	text, null := cty.StringVal, cty.NullVal(cty.String)
	was, _ := Encode([]Value{
		{Name: "SAME", Value: text("1")}, {Name: "CHANGED", Value: text("1")}, {Name: "UNSET", Value: text("")},
		{Name: "FILE", File: true, Value: text("1")}, {Name: "NEW_FILE", File: true, Value: null},
		{Spread: true, Value: cty.EmptyObjectVal},
	})
	is, _ := Encode([]Value{
		{Name: "SAME", Value: text("1")}, {Name: "CHANGED", Value: text("2")}, {Name: "UNSET", Value: null},
		{Name: "FILE", File: true, Value: text("2")}, {Name: "NEW_FILE", File: true, Value: text("2")},
		{Spread: true, Value: cty.ObjectVal(map[string]cty.Value{"KEY": text("")})},
	})
	if got, want := was.Outdated(is), []string{"CHANGED", "NEW_FILE", "UNSET", "an element of -env-from"}; !slices.Equal(got, want) {
		t.Errorf("outdated: %q, want %q", got, want)
	}
}

func TestBase64(t *testing.T) {
	decode := func(v cty.Value) (Settings, hcl.Diagnostics) {
		return Encode([]Value{{Name: "F", File: true, Base64: true, Value: v}})
	}
	// base64(1) breaks lines, and Windows ends them with CR LF.
	for _, text := range []string{"/u0A/w==", "/u0A\r\n/w==\r\n", " /u0A/w== "} {
		if settings, diags := decode(cty.StringVal(text)); diags != nil || !slices.Equal(settings.Decoded(), []string{"\xfe\xed\x00\xff"}) {
			t.Errorf("%q gives %q, %v", text, settings.Decoded(), diags)
		}
	}
	for _, v := range []cty.Value{cty.StringVal("secret!"), cty.NumberIntVal(1234), cty.True} {
		if _, diags := decode(v); !strings.Contains(diags.Error(), "The value for F is not a string in standard base64") {
			t.Errorf("%#v gives %v", v, diags)
		}
	}
}

func TestParseModeAndOwner(t *testing.T) {
	for text, want := range map[string]os.FileMode{"0640": 0o640, "444": 0o444, "4755": 0, "0200": 0, "rw": 0, "": 0, "680": 0} {
		if got, err := ParseMode(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("ParseMode(%q) = %v, %v", text, got, err)
		}
	}
	if runtime.GOOS != "linux" {
		return
	}
	for text, want := range map[string]Owner{"root": {UID: 0, GID: -1}, "12:root": {UID: 12}, ":34": {UID: -1, GID: 34}} {
		if got, err := ParseOwner(text); err != nil || *got != want {
			t.Errorf("ParseOwner(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", ":", "no-such-user", "root:no-such-group"} {
		if got, err := ParseOwner(text); err == nil {
			t.Errorf("ParseOwner(%q) = %v", text, got)
		}
	}
}

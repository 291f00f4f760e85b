package environ

import (
	"math/big"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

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

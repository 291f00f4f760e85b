package environ

import (
	"math/big"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/engine"
)

func TestNumbersWithoutText(t *testing.T) {
	huge := cty.NumberVal(new(big.Float).SetMantExp(big.NewFloat(1), 1<<30))
	for _, v := range []cty.Value{cty.PositiveInfinity, huge, cty.ListVal([]cty.Value{cty.NumberIntVal(1).Divide(huge)})} {
		if _, diags := Build(nil, []engine.Value{{Name: "N", Value: v}}, nil); !strings.Contains(diags.Error(), "thousands of digits") {
			t.Errorf("diagnostics: %v", diags)
		}
	}
}

// The kernel takes the longest value that Build accepts.
func TestLongestValue(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the limit is Linux's")
	}
	longest := strings.Repeat("x", 32*os.Getpagesize()-3)
	env, diags := Build(nil, []engine.Value{{Name: "V", Value: cty.StringVal(longest)}}, nil)
	cmd := exec.Command("true")
	cmd.Env = env
	if err := cmd.Run(); err != nil || diags.HasErrors() {
		t.Errorf("at the limit: %v, %v", err, diags)
	}
	if _, diags = Build(nil, []engine.Value{{Name: "V", Value: cty.StringVal(longest + "x")}}, nil); !strings.Contains(diags.Error(), "-file V=EXPR") {
		t.Errorf("past the limit: %v", diags)
	}
}

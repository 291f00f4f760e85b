package funcs

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func failing(err error) function.Function {
	return Guard(stringFunc(func([]string) (string, error) { return "", err }, "text"))
}

func TestTryCatchesOnlyWhatTerraformWould(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: fixture(t)}.Table()}
	ctx.Functions["provider::p::refuses"] = failing(errors.New("no"))
	ctx.Functions["provider::p::absent"] = failing(Unsupported(errors.New("it is not installed")))
	ctx.Functions["provider::p::crashes"] = failing(hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Provider crashed"}})
	ctx.Functions["decode"] = Terraform()["decode_tfvars"]

	for src, want := range map[string]string{
		`plantimestamp()`:                            "plantimestamp",
		`provider::other::f("n = 40").n`:             "provider::other::f",
		`[for x in [1] : upper(convert(x, "y"))]`:    "convert",
		`templatestring("$${type(1)}", {})`:          "type",
		`templatestring("$${try(type(1), 2)}", {})`:  "type",
		`templatestring("$${provider::p::f()}", {})`: "provider::p::f",
		`provider::p::absent(sensitive(""))`:         "it is not installed",
		`provider::p::crashes("")`:                   "Provider crashed",
		`cidrsubnet("::ffff:10.0.0.0/120", 2, 1)`:    "IPv4-mapped",
		`cidrhost("::/64", 281470681743361)`:         "IPv4-mapped",
		`cidrcontains("10.0.0.0/8", "::ffff:a00:1")`: "IPv4-mapped",
		`cidrsubnet("10.0.0.0/8", -1, 0)`:            "negative",
		`cidrsubnet("10.0.0.0/8", 8, -1)`:            "negative",
		`urldecode("%ff")`:                           "not valid UTF-8",
		`decode("a = 1e999999")`:                     "10 to the power of",
	} {
		for _, form := range []string{`try(%s, 8)`, `can(%s)`, `try({}.a, try(%s, 1), 2)`} {
			if got := failure(t, ctx, fmt.Sprintf(form, src)); !strings.Contains(got, want) {
				t.Errorf(form+": got %s, want %s", src, got, want)
			}
		}
	}
	for _, src := range []string{
		`!can(provider::p::refuses(""))`, `!can(base64decode("/w=="))`, `!can(range(2000))`, `!can(file("absent"))`,
		`!can(templatefile("broken.tftpl", {}))`, `!can(decode("a ="))`, `try(true, plantimestamp())`,
	} {
		if evaluate(t, ctx, src).False() {
			t.Errorf("%s is false", src)
		}
	}
}

func TestRefusalQuotesNothing(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: "."}.Table()}
	_, diags := parse(t, `try(templatestring("$${`+secret+`()}", {}), 1)`).Value(ctx)
	if got, ok := Refusal(diags[0]); !ok || strings.Contains(got, secret) || !strings.Contains(got, "does not have") {
		t.Errorf("got %q, %v", got, ok)
	}
	if got := failure(t, ctx, `try(templatestring(sensitive("$${`+secret+`()}"), {}), 1)`); strings.Contains(got, secret) {
		t.Errorf("got %s", got)
	}
	_, diags = parse(t, `tonumber("x")`).Value(ctx)
	if got, ok := Refusal(diags[0]); ok {
		t.Errorf("an ordinary error gives %q", got)
	}
}

func TestTemplatesCallProviders(t *testing.T) {
	t.Parallel()
	ctx := (&hcl.EvalContext{Functions: Library{Dir: "."}.Table()}).NewChild()
	ctx.Functions = Library{Dir: "."}.Templates(func(call ProviderCall) (function.Function, error) {
		if f, ok := Terraform()[call.Function]; ok && call.Provider == "tf" {
			return f, nil
		}
		return function.Function{}, errors.New("there is no such function")
	})
	src := `templatestring("$${templatestring(t, {})}$${true ? \"!\" : provider::tf::absent()}", { t = "$${provider::tf::encode_expr([1])}" })`
	if got := evaluate(t, ctx, src); !got.RawEquals(cty.StringVal("[1]!")) {
		t.Errorf("got %#v", got)
	}
	if got := failure(t, ctx, `can(templatestring("$${provider::tf::absent(1)}", {}))`); !strings.Contains(got, "no such function") {
		t.Errorf("got %s", got)
	}
}

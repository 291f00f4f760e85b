package funcs

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/leaf/marks"
)

const secret = "s3cr3t"

// ownRules names the functions that take expressions or exist to change marks.
var ownRules = []string{"can", "try", "ephemeralasnull", "issensitive", "nonsensitive"}

// changing matches the functions that give another result each time.
var changing = regexp.MustCompile(`\b(bcrypt|timestamp|uuid)\(`)

// Each call in the transcript that succeeds is made again with one argument
// marked, unknown or both.
func TestMarksAndUnknownsPassThrough(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: fixture(t)}.Table()}
	for _, r := range readTranscript(t) {
		for _, call := range calls(parse(t, r.expr)) {
			want, diags := call.Value(ctx)
			if diags.HasErrors() || call.ExpandFinal || slices.Contains(ownRules, call.Name) {
				continue
			}
			want, _ = want.UnmarkDeep()
			args := make([]cty.Value, len(call.Args))
			for i, arg := range call.Args {
				args[i], _ = arg.Value(ctx)
			}
			for i, arg := range args {
				with := func(val cty.Value) cty.Value {
					changed := slices.Clone(args)
					changed[i] = val
					got, err := callAsHCL(ctx.Functions[call.Name], changed)
					if err != nil {
						t.Fatalf("%s with argument %d as %#v: %v", r.expr, i, val, err)
					}
					return got
				}
				marked := with(arg.Mark(marks.Ephemeral))
				if plain, _ := marked.UnmarkDeep(); !plain.RawEquals(want) && !changing.MatchString(r.expr) {
					t.Errorf("%s with argument %d marked = %#v", r.expr, i, marked)
				}
				// An argument that plays no part in the result need not mark it.
				unused := call.Name == "lookup" && i == 2 || arg.CanIterateElements() && !arg.IsMarked() && arg.LengthInt() == 0 || arg.IsNull()
				if !marked.HasMarkDeep(marks.Ephemeral) && !unused {
					t.Errorf("%s drops the mark of argument %d", r.expr, i)
				}
				for _, unknown := range []cty.Value{cty.UnknownVal(arg.Type()), cty.DynamicVal} {
					with(unknown)
					if got := with(unknown.Mark(marks.Ephemeral)); !got.IsWhollyKnown() && !got.HasMarkDeep(marks.Ephemeral) {
						t.Errorf("%s drops the mark of argument %d when that is unknown", r.expr, i)
					}
				}
				with(withLeavesUnknown(t, arg))
			}
		}
	}
}

func withLeavesUnknown(t *testing.T, val cty.Value) cty.Value {
	t.Helper()
	val, err := cty.Transform(val, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		if part.Type().IsPrimitiveType() {
			return cty.UnknownVal(part.Type()), nil
		}
		return part, nil
	})
	must(t, err)
	return val
}

// oddValues are given to every function in every position.
var oddValues = []string{
	`"` + secret + `"`, `"%` + secret + `("`, `"$${` + secret + `"`, `-1`, `1.5`, `null`, `[]`, `["` + secret + `", null]`,
	`toset(["` + secret + `"])`, `{ ` + secret + ` = [null] }`, `[sensitive("` + secret + `"), 1]`,
}

func TestOddArguments(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: t.TempDir()}.Table()}
	var values []cty.Value
	for _, src := range oddValues {
		values = append(values, evaluate(t, ctx, src))
	}
	for name, f := range ctx.Functions {
		if strings.HasPrefix(name, corePrefix) || slices.Contains(ownRules[:2], name) || name == "bcrypt" {
			continue
		}
		for _, args := range combinations(values, mostArguments(f)) {
			for i := range args {
				args[i] = args[i].Mark(marks.Ephemeral)
			}
			got, err := callAsHCL(f, args)
			switch _, panicked := errors.AsType[function.PanicError](err); {
			case panicked:
				t.Errorf("%s%#v panics: %v", name, args, err)
			case err != nil && strings.Contains(err.Error(), secret):
				t.Errorf("%s%#v reveals its argument: %v", name, args, err)
			case err == nil && !got.IsWhollyKnown():
				t.Errorf("%s%#v is unknown", name, args)
			case err == nil && name != "ephemeralasnull" && showsSecret(got):
				t.Errorf("%s%#v drops a mark: %#v", name, args, got)
			}
		}
	}
}

// mostArguments is how many it is worth giving f.
func mostArguments(f function.Function) int {
	if f.VarParam() == nil {
		return len(f.Params())
	}
	return max(2, len(f.Params())+1)
}

func showsSecret(val cty.Value) bool { return strings.Contains(show(val, ""), secret) }

func combinations[T any](values []T, count int) [][]T {
	if count == 0 {
		return [][]T{nil}
	}
	var all [][]T
	for _, start := range combinations(values, count-1) {
		for _, val := range values {
			all = append(all, append(slices.Clone(start), val))
		}
	}
	return all
}

// callAsHCL converts the arguments first.
func callAsHCL(f function.Function, args []cty.Value) (cty.Value, error) {
	converted, params := make([]cty.Value, len(args)), f.Params()
	for i, arg := range args {
		param := f.VarParam()
		if i < len(params) {
			param = &params[i]
		}
		if decode := customdecode.CustomExpressionDecoderForType(param.Type); decode != nil {
			converted[i], _ = decode(hcl.StaticExpr(arg, hcl.Range{}), nil)
			continue
		}
		var err error
		converted[i], err = convert.Convert(arg, param.Type)
		if err != nil {
			return cty.NilVal, errors.New("HCL refuses the argument")
		}
	}
	return f.Call(converted)
}

func evaluate(t *testing.T, ctx *hcl.EvalContext, src string) cty.Value {
	t.Helper()
	val, diags := parse(t, src).Value(ctx)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", src, diags)
	}
	return val
}

// failure returns the error of an expression that must have one.
func failure(t *testing.T, ctx *hcl.EvalContext, src string) string {
	t.Helper()
	_, diags := parse(t, src).Value(ctx)
	if !diags.HasErrors() {
		t.Fatalf("%s succeeds", src)
	}
	return diags[0].Detail
}

func TestErrors(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: fixture(t)}.Table()}
	for src, want := range map[string]string{
		`tonumber("x")`:                                    `Invalid value for "v" parameter: cannot convert this string to number: "x".`,
		`tonumber(sensitive("x"))`:                         `Invalid value for "v" parameter: cannot convert this string to number.`,
		`file("absent")`:                                   `no such file: "absent".`,
		`file(sensitive("absent"))`:                        `no such file.`,
		`regex("(", "")`:                                   `invalid regexp pattern: missing closing ) in (.`,
		`jsondecode(sensitive("x"))`:                       `could reveal a sensitive or ephemeral value.`,
		`log(-1, 2)`:                                       `the result is not a number.`,
		`templatefile("value.tftpl", {})`:                  `"value", at value.tftpl:1,3-8.`,
		`templatestring("\n$${a.b}", {a = sensitive({})})`: `Unsupported attribute on line 2 of the template.`,
	} {
		if got := failure(t, ctx, src); !strings.HasSuffix(got, want) {
			t.Errorf("%s\ngot  %s\nwant ...%s", src, got, want)
		}
	}
}

func TestEphemeralMark(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: "."}.Table(), Variables: map[string]cty.Value{
		"e":       cty.StringVal(secret).Mark(marks.Ephemeral),
		"object":  cty.ObjectVal(map[string]cty.Value{"a": cty.True}).Mark(marks.Ephemeral),
		"unknown": cty.UnknownVal(cty.String),
	}}
	for src, want := range map[string]string{
		`ephemeralasnull([e, 1, sensitive(2)])`: "[\n  tostring(null),\n  1,\n  (sensitive value),\n]",
		`ephemeralasnull(object)`:               "null",
		`ephemeralasnull(sensitive(e))`:         "(sensitive value)",
		`ephemeralasnull("${e}${unknown}")`:     "(known after apply)",
		`nonsensitive(sensitive(e))`:            "(ephemeral value)",
		`issensitive(e)`:                        "false",
		`issensitive(unknown)`:                  "(known after apply)",
		`issensitive(sensitive(unknown))`:       "true",
		`try(e, 1)`:                             "(ephemeral value)",
		`can(unknown)`:                          "(known after apply)",
	} {
		if got := show(evaluate(t, ctx, src), ""); got != want {
			t.Errorf("%s = %s, want %s", src, got, want)
		}
	}
}

func TestTryEvaluatesOnce(t *testing.T) {
	t.Parallel()
	count := 0
	ctx := &hcl.EvalContext{Functions: Library{Dir: "."}.Table()}
	ctx.Functions["count"] = stringFunc(func([]string) (string, error) { count++; return "", nil })
	evaluate(t, ctx, `try(try(try(count())), count())`)
	if count != 1 {
		t.Errorf("evaluated %d times", count)
	}
}

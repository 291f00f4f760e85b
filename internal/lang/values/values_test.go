package values

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

func tuple(elements ...cty.Value) cty.Value { return cty.TupleVal(elements) }

func TestConvertAgreesWithCty(t *testing.T) {
	t.Parallel()
	a := cty.StringVal("a")
	object := func(x, y cty.Value) cty.Value { return cty.ObjectVal(map[string]cty.Value{"x": x, "y": y}) }
	parts := []cty.Value{
		a, a.Mark("inner"), cty.StringVal("1"), cty.True, cty.Zero, cty.NullVal(cty.String), cty.NullVal(cty.DynamicPseudoType),
		cty.UnknownVal(cty.String).Mark("inner"), cty.DynamicVal, tuple(), tuple(a), tuple(a, cty.Zero).Mark("outer"),
		cty.ListVal([]cty.Value{a}), cty.EmptyObjectVal, object(a, tuple(a)), object(cty.Zero, tuple()), object(a, cty.NullVal(cty.DynamicPseudoType)),
		cty.UnknownVal(tuple(a).Type()), cty.NullVal(tuple(a).Type()),
	}
	vals := parts
	for _, x := range parts {
		for _, y := range parts {
			vals = append(vals, tuple(x, y), object(x, y).Mark("outer"))
		}
	}
	optional := cty.ObjectWithOptionalAttrs(map[string]cty.Type{"x": cty.String, "y": cty.List(cty.String), "z": cty.Bool}, []string{"y", "z"})
	loose := cty.Object(map[string]cty.Type{"x": cty.DynamicPseudoType})
	var types []cty.Type
	for _, ty := range []cty.Type{cty.String, cty.Number, cty.DynamicPseudoType, cty.List(cty.String), cty.List(cty.DynamicPseudoType), optional, loose} {
		types = append(types, ty, cty.List(ty), cty.Set(ty), cty.Map(ty))
	}
	for _, val := range vals {
		for _, ty := range types {
			want, wantErr := convert.Convert(val, ty)
			got, err := Convert(val, ty)
			// cty words an error about an object by whichever attribute it meets first.
			if (err == nil) != (wantErr == nil) || err == nil && !got.RawEquals(want) {
				t.Errorf("%#v to %#v\ngot  %#v, %v\nwant %#v, %v", val, ty, got, err, want, wantErr)
			}
		}
	}
}

func TestConvertRefusesHugeNumbersInSets(t *testing.T) {
	t.Parallel()
	huge := cty.StringVal("1e30000")
	numbers := cty.Set(cty.Number)
	for _, tt := range []struct {
		val  cty.Value
		want cty.Type
	}{
		{tuple(huge.Mark("secret")), numbers},
		{cty.SetVal([]cty.Value{huge}), numbers},
		{tuple(cty.ListVal([]cty.Value{huge})), cty.Tuple([]cty.Type{numbers})},
		{tuple(cty.ObjectVal(map[string]cty.Value{"n": huge})), cty.Set(cty.Object(map[string]cty.Type{"n": cty.Number}))},
	} {
		if _, err := Convert(tt.val, tt.want); !errors.Is(err, errNumber) {
			t.Errorf("%#v to %#v: %v", tt.val, tt.want, err)
		}
	}
}

func TestMeasure(t *testing.T) {
	t.Parallel()
	limits := Limits{Elements: 300, Text: 1 << 20}
	nested := func(depth int) cty.Value {
		val := cty.True
		for range depth {
			val = tuple(val)
		}
		return val
	}
	half := cty.StringVal(strings.Repeat("x", limits.Text/2)).Mark("secret")
	for _, tt := range []struct {
		vals []cty.Value
		want string
	}{
		{[]cty.Value{nested(MaxDepth)}, "<nil>"},
		{[]cty.Value{nested(MaxDepth + 1)}, "more than 256 levels deep"},
		{[]cty.Value{nested(149), nested(149)}, "<nil>"},
		{[]cty.Value{nested(149), nested(150)}, "more than 300 elements"},
		{[]cty.Value{tuple(half, half)}, "<nil>"},
		{[]cty.Value{tuple(half, half), cty.StringVal("x")}, "more than 1 MiB of text"},
		{[]cty.Value{cty.MustParseNumberVal("1e20000"), cty.MustParseNumberVal("1e-20000"), cty.PositiveInfinity}, "<nil>"},
		{[]cty.Value{cty.MustParseNumberVal("1e20001")}, "a number beyond"},
		{[]cty.Value{cty.MustParseNumberVal("-1e-20002")}, "a number beyond"},
	} {
		if _, err := limits.Measure(tt.vals...); !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("got %v, want %s", err, tt.want)
		}
	}
}

func TestUnifyAgreesWithCty(t *testing.T) {
	t.Parallel()
	a := cty.StringVal("a")
	object := func(name string, x cty.Value) cty.Value { return cty.ObjectVal(map[string]cty.Value{name: x}) }
	parts := []cty.Value{
		a.Mark("secret"), cty.True, cty.Zero, cty.NullVal(cty.DynamicPseudoType), cty.DynamicVal, tuple(), tuple(a), tuple(cty.Zero, cty.Zero),
		cty.ListVal([]cty.Value{cty.Zero}), cty.SetVal([]cty.Value{a}), cty.MapVal(map[string]cty.Value{"x": cty.Zero}),
		cty.EmptyObjectVal, object("x", a), object("y", cty.Zero), object("x", cty.NullVal(cty.DynamicPseudoType)),
	}
	vals := parts[5:]
	for i, x := range parts {
		vals = append(vals, tuple(x), object("x", x))
		for _, y := range parts[i:] {
			vals = append(vals, tuple(x, y), cty.ObjectVal(map[string]cty.Value{"x": x, "y": y}))
		}
	}
	compared := 0
	for _, x := range vals {
		for _, y := range vals {
			got, _, ok := unifyValues(x, y)
			if !ok {
				continue
			}
			compared++
			ty, conversions := convert.UnifyUnsafe([]cty.Type{x.Type(), y.Type()})
			want, err := x, error(nil)
			if ty != cty.NilType && conversions[0] != nil {
				want, err = conversions[0](x)
			}
			if ty == cty.NilType || err != nil || !got.RawEquals(want) {
				t.Fatalf("%#v\nwith %#v\ngot  %#v\nwant %#v of %#v, %v", x, y, got, want, ty, err)
			}
		}
	}
	if compared < 1000 {
		t.Errorf("only %d pairs have a common type", compared)
	}
}

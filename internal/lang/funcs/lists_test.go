package funcs

import (
	"fmt"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

func TestToStringListAgreesWithCty(t *testing.T) {
	t.Parallel()
	tuple := func(elements ...cty.Value) cty.Value { return cty.TupleVal(elements) }
	a := cty.StringVal("a")
	for _, val := range []cty.Value{
		tuple(), tuple(a, a), tuple(a, a).Mark("outer"), tuple(a, a.Mark("inner")),
		tuple(a, cty.NullVal(cty.String)), tuple(a, cty.UnknownVal(cty.String).Mark("inner")),
		tuple(a, cty.True), tuple(a, cty.DynamicVal), tuple(a, tuple(a)),
		cty.UnknownVal(tuple(a).Type()), cty.NullVal(tuple(a).Type()), cty.DynamicVal, a,
	} {
		want, wantErr := convert.Convert(val, stringList)
		got, err := toStringList(val)
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && !got.RawEquals(want) {
			t.Errorf("toStringList(%#v) = %#v, %v; want %#v, %v", val, got, err, want, wantErr)
		}
	}
}

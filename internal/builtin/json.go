package builtin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math/big"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/zclconf/go-cty/cty"
	ctymsgpack "github.com/zclconf/go-cty/cty/msgpack"
)

const (
	// maxExponent bounds a number's binary exponent. The protocol writes numbers
	// out in full, which for 1e999999999 would take hours.
	maxExponent = 1 << 14
	// maxDepth bounds nesting, since the work of encoding grows with its square.
	maxDepth = 64
)

var (
	errNumber = errors.New("it holds a number that is infinite or has thousands of digits")
	errDepth  = errors.New("it is nested more than 64 levels deep")
)

// decodeJSON keeps numbers exact. It gives nil for null and for what is not JSON.
func decodeJSON(text []byte) (decoded any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded)
	return decoded
}

// fromJSON converts decoded JSON to the value that jsondecode would give.
func fromJSON(decoded any) (cty.Value, error) { return fromJSONAt(decoded, 0) }

func fromJSONAt(decoded any, depth int) (_ cty.Value, err error) {
	if depth > maxDepth {
		return cty.NilVal, errDepth
	}
	switch v := decoded.(type) {
	case string:
		return cty.StringVal(v), nil
	case bool:
		return cty.BoolVal(v), nil
	case json.Number:
		n, err := cty.ParseNumberVal(v.String())
		if err != nil || !writable(n.AsBigFloat()) {
			return cty.NilVal, errNumber
		}
		return n, nil
	case []any:
		elements := make([]cty.Value, len(v))
		for i, element := range v {
			elements[i], err = fromJSONAt(element, depth+1)
			if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.TupleVal(elements), nil
	case map[string]any:
		members := make(map[string]cty.Value, len(v))
		for name, member := range v {
			members[name], err = fromJSONAt(member, depth+1)
			if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.ObjectVal(members), nil
	}
	return cty.NullVal(cty.DynamicPseudoType), nil
}

func writable(n *big.Float) bool {
	exponent := n.MantExp(nil)
	return !n.IsInf() && -maxExponent <= exponent && exponent <= maxExponent
}

// toJSON converts a value to what encoding/json writes as jsonencode would.
func toJSON(value cty.Value) (_ any, err error) {
	switch ty := value.Type(); {
	case !value.IsKnown():
		return nil, errors.New("it is not known yet")
	case value.IsNull():
		return nil, nil
	case ty == cty.String:
		return value.AsString(), nil
	case ty == cty.Bool:
		return value.True(), nil
	case ty == cty.Number && !writable(value.AsBigFloat()):
		return nil, errNumber
	case ty == cty.Number:
		return json.Number(value.AsBigFloat().Text('f', -1)), nil
	case ty.IsObjectType() || ty.IsMapType():
		object := map[string]any{}
		for name, member := range value.AsValueMap() {
			object[name], err = toJSON(member)
			if err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	array := make([]any, value.LengthInt())
	for i, element := range value.AsValueSlice() {
		array[i], err = toJSON(element)
		if err != nil {
			return nil, err
		}
	}
	return array, nil
}

// setFromJSON sets a computed attribute. It warns if that changes a string,
// which would leave a user with a password that fails for no visible reason.
func (b *block) setFromJSON(name string, decoded any) (warnings diagnostics, err error) {
	value, err := fromJSON(decoded)
	if err != nil {
		return nil, err
	}
	b.values[name] = value
	b.originals = map[string]string{}
	for _, text := range stringsIn(decoded) {
		if composed := cty.NormalizeString(text); composed != text {
			b.originals[composed] = text
		}
	}
	if len(b.originals) > 0 {
		return warningf("A value will be changed",
			"It has characters that are not in Unicode's form NFC, to which HCL converts every string. To keep its bytes, store it in base64."), nil
	}
	return nil, nil
}

// encode gives the block with its strings' own bytes, as other providers do. The
// host can then tell which of them it changes.
func (b *block) encode(ty cty.Type) ([]byte, error) {
	encoded, err := ctymsgpack.Marshal(cty.ObjectVal(b.values), ty)
	if err != nil || len(b.originals) == 0 {
		return encoded, err
	}
	var decoded any
	if err := msgpack.Unmarshal(encoded, &decoded); err != nil {
		return nil, err
	}
	return msgpack.Marshal(mapStrings(decoded, func(text string) string { return cmp.Or(b.originals[text], text) }))
}

// mapStrings replaces the strings of a decoded document in place, but not the objects' keys.
func mapStrings(decoded any, replace func(string) string) any {
	switch v := decoded.(type) {
	case string:
		return replace(v)
	case []any:
		for i, element := range v {
			v[i] = mapStrings(element, replace)
		}
	case map[string]any:
		for key, member := range v {
			v[key] = mapStrings(member, replace)
		}
	}
	return decoded
}

// stringsIn lists the strings of decoded JSON, without the objects' keys.
func stringsIn(decoded any) (all []string) {
	switch v := decoded.(type) {
	case string:
		return []string{v}
	case []any:
		for _, element := range v {
			all = append(all, stringsIn(element)...)
		}
	case map[string]any:
		for _, member := range v {
			all = append(all, stringsIn(member)...)
		}
	}
	return all
}

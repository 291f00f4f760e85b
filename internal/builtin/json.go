package builtin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"golang.org/x/text/unicode/norm"
)

const (
	// precision is that of Terraform's numbers, in bits.
	precision = 512
	// maxExponent bounds a number's binary exponent. The protocol writes numbers
	// out in full, which for 1e999999999 would take hours.
	maxExponent = 1 << 14
	// maxDepth bounds nesting, since the framework's work grows with its square.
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
func fromJSON(ctx context.Context, decoded any) (types.Dynamic, error) {
	if decoded == nil {
		return types.DynamicNull(), nil
	}
	value, err := fromJSONAt(ctx, decoded, 0)
	return types.DynamicValue(value), err
}

func fromJSONAt(ctx context.Context, decoded any, depth int) (_ attr.Value, err error) {
	if depth > maxDepth {
		return nil, errDepth
	}
	switch v := decoded.(type) {
	case string:
		return types.StringValue(v), nil
	case bool:
		return types.BoolValue(v), nil
	case json.Number:
		n, _, err := big.ParseFloat(v.String(), 10, precision, big.ToNearestEven)
		if err != nil || !writable(n) {
			return nil, errNumber
		}
		return types.NumberValue(n), nil
	case []any:
		elements, elementTypes := make([]attr.Value, len(v)), make([]attr.Type, len(v))
		for i, element := range v {
			if elements[i], err = fromJSONAt(ctx, element, depth+1); err != nil {
				return nil, err
			}
			elementTypes[i] = elements[i].Type(ctx)
		}
		return types.TupleValueMust(elementTypes, elements), nil
	case map[string]any:
		members, memberTypes := map[string]attr.Value{}, map[string]attr.Type{}
		for name, member := range v {
			if members[name], err = fromJSONAt(ctx, member, depth+1); err != nil {
				return nil, err
			}
			memberTypes[name] = members[name].Type(ctx)
		}
		return types.ObjectValueMust(memberTypes, members), nil
	}
	return types.DynamicNull(), nil
}

func writable(n *big.Float) bool {
	exponent := n.MantExp(nil)
	return !n.IsInf() && -maxExponent <= exponent && exponent <= maxExponent
}

// toJSON converts a known value to what encoding/json writes as jsonencode would.
func toJSON(value tftypes.Value) (_ any, err error) {
	var (
		text     string
		flag     bool
		number   big.Float
		elements []tftypes.Value
		members  map[string]tftypes.Value
	)
	switch {
	case value.IsNull():
		return nil, nil
	case value.As(&text) == nil:
		return text, nil
	case value.As(&flag) == nil:
		return flag, nil
	case value.As(&number) == nil:
		if !writable(&number) {
			return nil, errNumber
		}
		return json.Number(number.Text('f', -1)), nil
	case value.As(&elements) == nil:
		array := make([]any, len(elements))
		for i, element := range elements {
			if array[i], err = toJSON(element); err != nil {
				return nil, err
			}
		}
		return array, nil
	case value.As(&members) == nil:
		object := map[string]any{}
		for name, member := range members {
			if object[name], err = toJSON(member); err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	return nil, errors.New("it is not known yet")
}

// normalizationWarning says if the host is going to change a string of decoded
// JSON, which would leave a user with a password that fails for no visible reason.
func normalizationWarning(decoded any) (diags diag.Diagnostics) {
	if slices.ContainsFunc(stringsIn(decoded), func(text string) bool { return !norm.NFC.IsNormalString(text) }) {
		diags.AddWarning("A value will be changed",
			"It has characters that are not in Unicode's form NFC, to which HCL converts every string. To keep its bytes, store it in base64.")
	}
	return diags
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

package provider

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	ctymsgpack "github.com/zclconf/go-cty/cty/msgpack"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// maxValueDepth is far beyond the nesting of any real value.
const maxValueDepth = 1000

// What can be wrong with a result. These replace the decoders' own errors,
// which may quote it.
var (
	errNull     = errors.New("is null")
	errUnknown  = errors.New("holds an unknown value")
	errMismatch = errors.New("does not match the schema")
	errChanged  = errors.New("differs from the configured value")
)

// decodeObject returns a known, non-null object of s.
func decodeObject(s *Schema, from *wire.DynamicValue) (cty.Value, error) {
	object, err := decodeValue(from, s.ImpliedType())
	switch {
	case errors.Is(err, errNull) || errors.Is(err, errUnknown):
		return cty.NilVal, err
	case err != nil:
		return cty.NilVal, schema.PathOf(s, err).NewError(errMismatch)
	case object.IsNull():
		return cty.NilVal, errNull
	}
	return object, nil
}

// decodeResult returns the known, non-null object that answers c.
func (c *configuration) decodeResult(from *wire.DynamicValue) (cty.Value, error) {
	return decodeObject(c.schema, from)
}

// decodeValue returns a known value of type ty. Its error may quote the value.
func decodeValue(from *wire.DynamicValue, ty cty.Type) (result cty.Value, err error) {
	defer func() {
		if recover() != nil { // cty panics on a collection of mixed types, among others.
			result, err = cty.NilVal, errMismatch
		}
	}()
	switch {
	case len(from.GetMsgpack()) > 0:
		if err := checkMsgpack(from.GetMsgpack()); err != nil {
			return cty.NilVal, err
		}
		result, err = ctymsgpack.Unmarshal(from.GetMsgpack(), ty)
	case len(from.GetJson()) > 0:
		result, err = ctyjson.Unmarshal(from.GetJson(), ty)
	default:
		return cty.NilVal, errNull
	}
	if err == nil {
		// The decoder takes an empty object or tuple for one of any type.
		err = errors.Join(result.Type().TestConformance(ty)...)
	}
	return result, err
}

// checkMsgpack walks an encoded value before cty does, because cty allocates
// whatever length is claimed, and recurses to any depth.
func checkMsgpack(data []byte) error {
	type collection struct {
		left  int
		keyed bool
	}
	decoder := msgpack.NewDecoder(bytes.NewReader(data))
	open := []collection{{left: 1}}
	for len(open) > 0 {
		top := &open[len(open)-1]
		if top.left == 0 {
			open = open[:len(open)-1]
			continue
		}
		isKey := top.keyed && top.left%2 == 0
		top.left--
		code, err := decoder.PeekCode()
		var n int
		switch {
		case err != nil || isKey && !msgpcode.IsString(code):
			return errMismatch
		case msgpcode.IsExt(code):
			return errUnknown
		case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
			n, err = decoder.DecodeArrayLen()
			open = append(open, collection{left: n})
		case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
			n, err = decoder.DecodeMapLen()
			open = append(open, collection{left: 2 * n, keyed: true})
		default:
			err = decoder.Skip()
		}
		if err != nil || len(open) > maxValueDepth {
			return errMismatch
		}
	}
	return nil
}

// checkKept requires that result has each value that was configured.
func (c *configuration) checkKept(result cty.Value) error {
	var changed []string
	for name := range c.ty.AttributeTypes() {
		if !kept(c.value.GetAttr(name), result.GetAttr(name)) {
			changed = append(changed, name)
		}
	}
	if changed == nil {
		return nil
	}
	return cty.GetAttrPath(slices.Min(changed)).NewError(errChanged)
}

// kept reports whether got is want, with at most its nulls filled in.
func kept(want, got cty.Value) bool {
	switch wantType, gotType := want.Type(), got.Type(); {
	case want.IsNull():
		return true
	case !want.CanIterateElements():
		return !got.IsNull() && want.Equals(got).True()
	case got.IsNull():
		return want.LengthInt() == 0 // Providers mix up "no blocks" and null.
	case !got.CanIterateElements() || isKeyed(wantType) != isKeyed(gotType) || want.LengthInt() != got.LengthInt():
		return false
	case isKeyed(wantType):
		members := got.AsValueMap()
		for key, w := range want.AsValueMap() {
			if g, ok := members[key]; !ok || !kept(w, g) {
				return false
			}
		}
		return true
	}
	wants, gots := want.AsValueSlice(), got.AsValueSlice()
	if slices.EqualFunc(wants, gots, kept) {
		return true
	}
	// Filling in an element may have moved it within its set.
	return got.Type().IsSetType() && !slices.ContainsFunc(wants, func(w cty.Value) bool {
		return !slices.ContainsFunc(gots, func(g cty.Value) bool { return kept(w, g) })
	})
}

func isKeyed(ty cty.Type) bool { return ty.IsMapType() || ty.IsObjectType() }

// restoreMarks puts the configuration's marks on result. If result lacks the
// part that had a mark, the nearest part that encloses it gets the mark.
func (c *configuration) restoreMarks(result cty.Value) cty.Value {
	var marks []cty.PathValueMarks
	for _, m := range c.marks {
		for !leadsInto(m.Path, result) {
			m.Path = m.Path[:len(m.Path)-1]
		}
		if i := slices.IndexFunc(marks, func(o cty.PathValueMarks) bool { return o.Path.Equals(m.Path) }); i >= 0 {
			marks[i].Marks = cty.NewValueMarks(marks[i].Marks, m.Marks) // cty applies only one entry for each path.
		} else {
			marks = append(marks, m)
		}
	}
	if marks == nil {
		return result
	}
	return result.MarkWithPaths(marks)
}

func leadsInto(path cty.Path, v cty.Value) bool {
	_, err := path.Apply(v)
	return err == nil
}

func (p *Provider) invalidResult(typeName string, err error) hcl.Diagnostics {
	var at cty.PathError
	errors.As(err, &at)
	diags := fault(ephemeral.FaultProvider, "Provider returned an invalid result",
		"In what %s returned for %s, %s %v. This is a bug in the provider.", p.name, typeName, describe(at.Path, "the result"), err)
	extra(diags[0]).Path = at.Path
	return diags
}

func (p *Provider) deferred(typeName string, d *wire.Deferred) hcl.Diagnostics {
	reason := fmt.Sprint("reason ", d.GetReason())
	switch d.GetReason() {
	case 1:
		reason = "its configuration is unknown"
	case 2:
		reason = "the provider's configuration is unknown"
	case 3:
		reason = "a prerequisite is absent"
	}
	return fault(ephemeral.FaultProvider, "Provider deferred its answer",
		"%s deferred %s to a later run (%s), though it was not allowed to.", p.name, typeName, reason)
}

package eval

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// checkAttribute checks the first attribute that u takes from a resource whose
// result is res. Evaluation would miss it in a branch not yet taken.
func (u use) checkAttribute(r *config.Resource, res *result) hcl.Diagnostics {
	rest, ty, name := u.rest, res.object, u.to.common().name
	if !ty.IsObjectType() {
		return nil
	}
	if hasKeys(r.Repetition) && !u.self && len(rest) > 0 {
		switch attr := config.StepName(rest[0]); {
		case attr != "" && r.Count != nil:
			return diag.Errorf(rest[0].SourceRange().Ptr(), "Missing instance key",
				"%s has count, so choose an instance first: %s[0].%s.", name, u, attr)
		case ty.HasAttribute(attr) && lacksKey(res, attr):
			return diag.Errorf(rest[0].SourceRange().Ptr(), "Missing instance key",
				`%s has for_each, so choose an instance first: %s["KEY"].%s.`, name, u, attr)
		}
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return nil
	}
	if attr := config.StepName(rest[0]); attr != "" && !ty.HasAttribute(attr) {
		return diag.Errorf(rest[0].SourceRange().Ptr(), "Unsupported attribute", "%s has no attribute %q.%s", name, attr, offer(attr, sortedKeys(ty.AttributeTypes())))
	}
	return nil
}

// lacksKey reports whether a block with for_each is known to have instances, and
// none with the key. What looks like an attribute can be the key of an instance.
func lacksKey(res *result, key string) bool {
	some := false
	for _, val := range res.values {
		ty := val.Type()
		if !ty.IsObjectType() || ty.HasAttribute(key) {
			return false
		}
		some = some || len(ty.AttributeTypes()) > 0
	}
	return some
}

package addrs

import (
	"cmp"
	"strconv"
	"strings"
)

// ResourceMode is the kind of block that declares a resource.
type ResourceMode uint8

// The modes, in their order.
const (
	ManagedResourceMode   ResourceMode = iota // a resource block
	DataResourceMode                          // a data block
	EphemeralResourceMode                     // an ephemeral block
)

// String returns the block's keyword: resource, data or ephemeral.
func (m ResourceMode) String() string {
	switch m {
	case ManagedResourceMode:
		return "resource"
	case DataResourceMode:
		return "data"
	case EphemeralResourceMode:
		return "ephemeral"
	}
	return "ResourceMode(" + strconv.Itoa(int(m)) + ")"
}

// Resource is a block within a module, as in ephemeral.vault_token.app.
type Resource struct {
	Mode ResourceMode
	Type string
	Name string
}

// Instance returns r's instance with the given key.
func (r Resource) Instance(key InstanceKey) ResourceInstance { return ResourceInstance{r, key} }

// InModule returns r as declared in the given module.
func (r Resource) InModule(m Module) ConfigResource { return ConfigResource{m, r} }

// Compare orders resources by mode, type and name.
func (r Resource) Compare(o Resource) int {
	return cmp.Or(cmp.Compare(r.Mode, o.Mode), strings.Compare(r.Type, o.Type), strings.Compare(r.Name, o.Name))
}

// String returns the canonical form. A managed resource has the prefix
// "resource." only where its type would otherwise read as a keyword.
func (r Resource) String() string { return string(r.appendTo(nil)) }

func (r Resource) appendTo(b []byte) []byte {
	if r.Mode != ManagedResourceMode || keyword(r.Type) {
		b = appendName(b, r.Mode.String())
	}
	return appendName(appendName(b, r.Type), r.Name)
}

// ResourceInstance is one instance of a block within a module, as in
// ephemeral.vault_token.app[0].
type ResourceInstance struct {
	Resource Resource
	Key      InstanceKey
}

// Absolute returns r within the given module instance.
func (r ResourceInstance) Absolute(m ModuleInstance) AbsResourceInstance {
	return AbsResourceInstance{m, r}
}

// Compare orders instances by resource and then by key: none, then integers by
// value, then strings.
func (r ResourceInstance) Compare(o ResourceInstance) int {
	return cmp.Or(r.Resource.Compare(o.Resource), splitKey(r.Key).compare(splitKey(o.Key)))
}

// String returns the canonical form.
func (r ResourceInstance) String() string { return string(r.appendTo(nil)) }

func (r ResourceInstance) appendTo(b []byte) []byte { return appendKey(r.Resource.appendTo(b), r.Key) }

// ConfigResource is a block in a configuration, as in
// module.db.ephemeral.vault_token.app. It stands for all of the block's
// instances in all instances of its module.
type ConfigResource struct {
	Module   Module
	Resource Resource
}

// Compare orders resources by module and then as [Resource.Compare] does.
func (r ConfigResource) Compare(o ConfigResource) int {
	return cmp.Or(r.Module.Compare(o.Module), r.Resource.Compare(o.Resource))
}

// String returns the canonical form.
func (r ConfigResource) String() string {
	var buf [128]byte
	return string(r.Resource.appendTo(r.Module.appendTo(buf[:0])))
}

// AbsResourceInstance is one instance of a block in one instance of a module,
// as in module.db["eu"].ephemeral.vault_token.app[0].
type AbsResourceInstance struct {
	Module   ModuleInstance
	Resource ResourceInstance
}

// ConfigResource returns the block that declares r: the address without keys.
func (r AbsResourceInstance) ConfigResource() ConfigResource {
	return ConfigResource{r.Module.Module(), r.Resource.Resource}
}

// Compare orders instances by module instance and then as
// [ResourceInstance.Compare] does. It suits [slices.SortFunc].
func (r AbsResourceInstance) Compare(o AbsResourceInstance) int {
	return cmp.Or(r.Module.Compare(o.Module), r.Resource.Compare(o.Resource))
}

// String returns the canonical form.
func (r AbsResourceInstance) String() string {
	var buf [128]byte
	return string(r.Resource.appendTo(r.Module.appendTo(buf[:0])))
}

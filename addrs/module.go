package addrs

import (
	"cmp"
	"encoding/binary"
	"iter"
	"strings"
)

// Module is a path of module calls in a configuration, as in module.a.module.b.
// The zero value is the root module.
type Module struct {
	// A slice would not be comparable, so the names are packed into a string,
	// each after its length. Such a piece is called a field.
	names string
}

// ModuleInstance is a path of module calls with their keys, as in
// module.a["x"].module.b. The zero value is the root module's one instance.
type ModuleInstance struct {
	// The first field holds the Module's packed names, so that Module needs no
	// allocation. A field for each call's key follows.
	packed string
}

var (
	// RootModule is the zero Module.
	RootModule Module
	// RootModuleInstance is the zero ModuleInstance.
	RootModuleInstance ModuleInstance
)

// Child returns the module that m calls by the given name.
func (m Module) Child(name string) Module {
	var buf [64]byte
	return Module{string(appendField(append(buf[:0], m.names...), name))}
}

// IsRoot reports whether m is the root module.
func (m Module) IsRoot() bool { return m.names == "" }

// Steps yields the name of each call, outermost first.
func (m Module) Steps() iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := m.names; rest != ""; {
			var name string
			name, rest = cutField(rest)
			if !yield(name) {
				return
			}
		}
	}
}

// Compare orders modules call by call, a module before those that it calls.
func (m Module) Compare(o Module) int {
	a, b := m.names, o.names
	for a != "" && b != "" {
		var aName, bName string
		aName, a = cutField(a)
		bName, b = cutField(b)
		if c := strings.Compare(aName, bName); c != 0 {
			return c
		}
	}
	return cmp.Compare(len(a), len(b))
}

// String returns the path, which is empty for the root.
func (m Module) String() string { return string(m.appendTo(nil)) }

func (m Module) appendTo(b []byte) []byte {
	for name := range m.Steps() {
		b = appendName(appendName(b, "module"), name)
	}
	return b
}

// Child returns the instance with the given key of the module that m calls by
// the given name.
func (m ModuleInstance) Child(name string, key InstanceKey) ModuleInstance {
	var nameBuf, keyBuf, buf [96]byte
	names, keys := cutField(m.packed)
	b := appendField(buf[:0], appendField(append(nameBuf[:0], names...), name))
	return ModuleInstance{string(appendField(append(b, keys...), splitKey(key).pack(keyBuf[:0])))}
}

// IsRoot reports whether m is the root module's instance.
func (m ModuleInstance) IsRoot() bool { return m.packed == "" }

// Module returns the path without its keys.
func (m ModuleInstance) Module() Module {
	names, _ := cutField(m.packed)
	return Module{names}
}

// Steps yields the name and key of each call, outermost first.
func (m ModuleInstance) Steps() iter.Seq2[string, InstanceKey] {
	return func(yield func(string, InstanceKey) bool) {
		names, keys := cutField(m.packed)
		for name := range (Module{names}).Steps() {
			var key string
			key, keys = cutField(keys)
			if !yield(name, unpackKey(key).join()) {
				return
			}
		}
	}
}

// Compare orders module instances call by call, by name and then by key, an
// instance before those that it calls.
func (m ModuleInstance) Compare(o ModuleInstance) int {
	if m == o {
		return 0
	}
	aNames, aKeys := cutField(m.packed)
	bNames, bKeys := cutField(o.packed)
	for aNames != "" && bNames != "" {
		var aName, bName, aKey, bKey string
		aName, aNames = cutField(aNames)
		bName, bNames = cutField(bNames)
		aKey, aKeys = cutField(aKeys)
		bKey, bKeys = cutField(bKeys)
		if c := cmp.Or(strings.Compare(aName, bName), unpackKey(aKey).compare(unpackKey(bKey))); c != 0 {
			return c
		}
	}
	return cmp.Compare(len(aNames), len(bNames))
}

// String returns the path, which is empty for the root.
func (m ModuleInstance) String() string { return string(m.appendTo(nil)) }

func (m ModuleInstance) appendTo(b []byte) []byte {
	for names, keys := cutField(m.packed); names != ""; {
		var name, key string
		name, names = cutField(names)
		key, keys = cutField(keys)
		b = unpackKey(key).appendTo(appendName(appendName(b, "module"), name))
	}
	return b
}

func appendName(b []byte, name string) []byte {
	if len(b) > 0 {
		b = append(b, '.')
	}
	return append(b, name...)
}

// appendField writes s after its length, so that s may hold any bytes.
func appendField[T string | []byte](b []byte, s T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func cutField(s string) (field, rest string) {
	n, width := binary.Uvarint([]byte(s[:min(len(s), binary.MaxVarintLen64)]))
	s = s[width:]
	return s[:n], s[n:]
}

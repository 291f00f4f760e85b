package addrs

// unmarshal stores what the rule reads from text, or leaves dst as it was.
// Empty text is the zero value, so that an unset field survives a round trip.
func unmarshal[T comparable](dst *T, text []byte, keyed bool, rule func(*parser) T) error {
	if len(text) == 0 {
		*dst = *new(T)
		return nil
	}
	addr, diags := parse(string(text), keyed, rule)
	if diags.HasErrors() {
		return diags
	}
	*dst = addr
	return nil
}

func marshal[T interface {
	comparable
	String() string
}](addr T) ([]byte, error) {
	if addr == *new(T) {
		return nil, nil
	}
	return []byte(addr.String()), nil
}

// MarshalText returns the canonical form, or no text for the zero value. It never fails.
func (m Module) MarshalText() ([]byte, error) { return marshal(m) }

// UnmarshalText reverses MarshalText. On failure it returns hcl.Diagnostics and leaves m unchanged.
func (m *Module) UnmarshalText(text []byte) error {
	return unmarshal(m, text, false, func(p *parser) Module { return p.moduleInstance().Module() })
}

// MarshalText returns the canonical form, or no text for the zero value. It never fails.
func (m ModuleInstance) MarshalText() ([]byte, error) { return marshal(m) }

// UnmarshalText reverses MarshalText. On failure it returns hcl.Diagnostics and leaves m unchanged.
func (m *ModuleInstance) UnmarshalText(text []byte) error {
	return unmarshal(m, text, true, (*parser).moduleInstance)
}

// MarshalText returns the canonical form, or no text for the zero value. It never fails.
func (r Resource) MarshalText() ([]byte, error) { return marshal(r) }

// UnmarshalText reverses MarshalText. On failure it returns hcl.Diagnostics and leaves r unchanged.
func (r *Resource) UnmarshalText(text []byte) error {
	return unmarshal(r, text, false, func(p *parser) Resource { return p.resourceInstance().Resource })
}

// MarshalText returns the canonical form, or no text for the zero value. It never fails.
func (r ResourceInstance) MarshalText() ([]byte, error) { return marshal(r) }

// UnmarshalText reverses MarshalText. On failure it returns hcl.Diagnostics and leaves r unchanged.
func (r *ResourceInstance) UnmarshalText(text []byte) error {
	return unmarshal(r, text, true, (*parser).resourceInstance)
}

// MarshalText returns the canonical form, or no text for the zero value. It never fails.
func (r ConfigResource) MarshalText() ([]byte, error) { return marshal(r) }

// UnmarshalText reverses MarshalText. On failure it returns hcl.Diagnostics and leaves r unchanged.
func (r *ConfigResource) UnmarshalText(text []byte) error {
	return unmarshal(r, text, false, func(p *parser) ConfigResource { return p.absResourceInstance().ConfigResource() })
}

// MarshalText returns the canonical form, or no text for the zero value. It never fails.
func (r AbsResourceInstance) MarshalText() ([]byte, error) { return marshal(r) }

// UnmarshalText reverses MarshalText. On failure it returns hcl.Diagnostics and leaves r unchanged.
func (r *AbsResourceInstance) UnmarshalText(text []byte) error {
	return unmarshal(r, text, true, (*parser).absResourceInstance)
}

package config

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

// Config is the root module by dotted addresses. It goes once the engine uses Read.
type Config struct {
	*Module
	Sources   map[string]*hcl.File
	Providers map[string]*Provider
	Resources map[string]*Resource
	Foreign   map[string]hcl.Range
}

// Load reads the root module in dir.
func Load(dir string) (*Config, hcl.Diagnostics) {
	c := &Config{Sources: map[string]*hcl.File{}, Providers: map[string]*Provider{}, Resources: map[string]*Resource{}, Foreign: map[string]hcl.Range{}}
	m, diags := loadModule(dir, true, c.Sources)
	c.Module = m
	for name, p := range m.Providers {
		c.Providers[name.String()] = p
	}
	for addr, r := range m.Resources {
		r.Data, r.Type, r.Name = addr.Mode == addrs.DataResourceMode, addr.Type, addr.Name
		r.Provider, r.ProviderRange = r.ProviderRef.String(), r.ProviderRef.Range
		if addr.Mode == addrs.ManagedResourceMode {
			c.Foreign[addr.Type+"."+addr.Name] = r.Range
		} else {
			c.Resources[addr.String()] = r
		}
	}
	for name, call := range m.Calls {
		c.Foreign["module."+name] = call.Range
	}
	return c, diags
}

// ReadInputs gathers values for variables.
func (c *Config) ReadInputs(dir string, environ []string, args []VarArg) (Inputs, hcl.Diagnostics) {
	return (&Tree{Module: c.Module, Shared: &Shared{Sources: c.Sources}}).readInputs(dir, environ, args)
}

package main

import (
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

type config struct {
	Providers []*providerBlock `hcl:"provider,block"`
	Resources []*resourceBlock `hcl:"ephemeral,block"`
	Jobs      []*jobBlock      `hcl:"job,block"`
}

type providerBlock struct {
	Name   string   `hcl:"name,label"`
	Source string   `hcl:"source"` // the path of its binary
	Body   hcl.Body `hcl:",remain"`
}

type resourceBlock struct {
	Type     string   `hcl:"type,label"`
	Name     string   `hcl:"name,label"`
	Provider string   `hcl:"provider,optional"`
	Count    *uint16  `hcl:"count"`
	Body     hcl.Body `hcl:",remain"`
}

type jobBlock struct {
	Name string   `hcl:"name,label"`
	Body hcl.Body `hcl:",remain"`
}

func loadConfig(path string) (*config, diagnostics) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, failure("Cannot read the configuration", err.Error())
	}
	file, diags := hclsyntax.ParseConfig(source, path, hcl.InitialPos)
	var c config
	if !diags.HasErrors() {
		diags = gohcl.DecodeBody(file.Body, nil, &c)
	}
	for _, b := range c.Resources {
		if b.Provider == "" {
			b.Provider, _, _ = strings.Cut(b.Type, "_")
		}
	}
	return &c, fromHCL(diags)
}

func (b *resourceBlock) addr() resourceAddr { return resourceAddr{b.Type, b.Name} }

func (b *resourceBlock) instances() (instances []instanceAddr) {
	if b.Count == nil {
		return []instanceAddr{{b.addr(), noIndex}}
	}
	for i := range int(*b.Count) {
		instances = append(instances, instanceAddr{b.addr(), i})
	}
	return instances
}

// references returns the ephemeral resources that a body refers to.
func references(body hcl.Body) (found []resourceAddr) {
	_ = hclsyntax.VisitAll(body.(*hclsyntax.Body), func(n hclsyntax.Node) hcl.Diagnostics {
		ref, ok := n.(*hclsyntax.ScopeTraversalExpr)
		if !ok || len(ref.Traversal) < 3 || ref.Traversal.RootName() != "ephemeral" {
			return nil
		}
		typ, _ := ref.Traversal[1].(hcl.TraverseAttr)
		name, _ := ref.Traversal[2].(hcl.TraverseAttr)
		if addr := (resourceAddr{typ.Name, name.Name}); !slices.Contains(found, addr) {
			found = append(found, addr)
		}
		return nil
	})
	return found
}

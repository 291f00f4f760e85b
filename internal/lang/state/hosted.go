package state

import (
	"errors"
	"maps"
	"strings"
)

// hostedName returns the NAME of a remote backend with workspaces { name = NAME }.
func (b backend) hostedName() string {
	if b.typeName != "remote" {
		return ""
	}
	block := b.arguments["workspaces"]
	if list, ok := block.([]any); ok && len(list) == 1 {
		block = list[0]
	}
	workspaces, _ := block.(map[string]any)
	name, _ := workspaces["name"].(string)
	return name
}

// listable returns the same place in a form whose workspaces can be listed.
// Given a name, the remote backend has no list, and even init creates that
// workspace. Given a prefix it has one, so "app" becomes "p" under the prefix "ap".
func (b backend) listable() (backend, error) {
	name := b.hostedName()
	if name == "" {
		return b, nil
	}
	if b.workspace != defaultWorkspace {
		return b, errors.New(`with a name in its workspaces, that backend has only the workspace "default"`)
	}
	prefix, last := name[:len(name)-1], name[len(name)-1:]
	if strings.HasPrefix(last, prefix) { // The backend would not add the prefix.
		return b, errors.New("with so short a name, tflease cannot check that it exists")
	}
	b.arguments = maps.Clone(b.arguments)
	b.arguments["workspaces"], b.workspace = map[string]any{"prefix": prefix}, last
	return b, nil
}

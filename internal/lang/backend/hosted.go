package backend

import (
	"cmp"
	"errors"
	"maps"
	"strings"
)

// hostedName returns the NAME of a remote backend with workspaces { name = NAME }.
func (b location) hostedName() string {
	if b.typeName != "remote" {
		return ""
	}
	name, _ := b.workspacesBlock()["name"].(string)
	return name
}

func (b location) workspacesBlock() map[string]any {
	block := b.arguments["workspaces"]
	if list, ok := block.([]any); ok && len(list) == 1 {
		block = list[0]
	}
	arguments, _ := block.(map[string]any)
	return arguments
}

// cloudAsRemote gives the remote backend for a cloud block that names the selected workspace,
// and otherwise b. With such a block, `workspace list` shows the workspace even if it
// does not exist, and reading it would then create it.
func (r *Reader) cloudAsRemote(b location) location {
	if name, _ := b.workspacesBlock()["name"].(string); b.typeName != "cloud" || name != b.workspace {
		return b
	}
	arguments := map[string]any{"token": b.arguments["token"], "workspaces": map[string]any{"name": b.workspace}}
	for argument, variable := range map[string]string{"hostname": "TF_CLOUD_HOSTNAME", "organization": "TF_CLOUD_ORGANIZATION"} {
		written, _ := b.arguments[argument].(string)
		if value := cmp.Or(written, r.getenv(variable)); value != "" {
			arguments[argument] = value
		}
	}
	return location{"remote", arguments, defaultWorkspace}
}

// listable returns the same place in a form whose workspaces can be listed.
// Given a name, the remote backend has no list, and even init creates that
// workspace. Given a prefix it has one, so "app" becomes "p" under the prefix "ap".
func (b location) listable() (location, error) {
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

package backend

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/encoding/unicode"

	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/marks"
)

func TestLocalBackend(t *testing.T) {
	f := newFolder(t, "")
	f.lacks("there is no state in the file " + filepath.Join(f.dir, "terraform.tfstate"))
	f.write("terraform.tfstate", "")
	f.lacks("there is no state")
	f.write("terraform.tfstate", `{"version": 4}`)
	f.lacks("terraform_data.thing is not in the state in the file")
	f.write("terraform.tfstate", `{"encryption_version": "v0"}`)
	f.refuses(filepath.Join(f.dir, "terraform.tfstate"), "is encrypted, and neither")
	f.write("terraform.tfstate", stateWith(secret)[:120])
	f.refuses(filepath.Join(f.dir, "terraform.tfstate"), "cut short")
	f.write("terraform.tfstate", stateWith("default"))
	f.has("default")

	f.write(".terraform/environment", "selected")
	f.lacks(filepath.Join("terraform.tfstate.d", "selected"))
	if _, err := os.Stat(filepath.Join(f.dir, "terraform.tfstate.d")); err == nil {
		t.Error("a workspace was created")
	}
	f.write("terraform.tfstate.d/selected/terraform.tfstate", stateWith("selected"))
	f.has("selected")

	f.write("main.tf", "terraform {\n backend \"local\" {\n path = \"a/b\"\n workspace_dir = \"spaces\"\n }\n}")
	f.write("spaces/selected/terraform.tfstate", stateWith("workspace_dir"))
	f.has("workspace_dir")
	f.environ = []string{"TF_WORKSPACE=../spaces/selected"}
	f.refuses("not valid for a workspace")
	f.environ = []string{"TF_WORKSPACE=default", "TF_DATA_DIR=data"}
	f.write("a/b", stateWith("path"))
	f.has("path")

	f.write("data/terraform.tfstate", `{"version": 3, "backend": {"type": "local", "config": {"path": "c", "workspace_dir": null}}}`)
	f.write("c", stateWith("initialised"))
	f.refuses("not those that it was initialised with")
	f.write("main.tf", "terraform {\n backend \"local\" { path = \"c\" }\n}")
	f.has("initialised")

	f.environ = append(f.environ, "TF_CLI_ARGS_plan=-state=a/b")
	f.has("path")
	f.environ = append(f.environ, "TF_CLI_ARGS_apply=-state c")
	f.refuses("-state of TF_CLI_ARGS_plan is not that of TF_CLI_ARGS_apply")
}

// A file that is left from before a move to another backend must never be read.
func TestBackendNeedsInit(t *testing.T) {
	f := newFolder(t, "terraform {\n backend \"pg\" {}\n}")
	f.write("terraform.tfstate", stateWith("stale"))
	f.refuses("pg backend is not initialised", "terraform init")
	f.write(".terraform/terraform.tfstate", `{"backend": {"type": "http", "config": {"password": "hunter2"}}}`)
	f.refuses("no longer has the http backend")
	f.write("main.tf", "")
	f.refuses("no longer has the http backend")
	f.write(".terraform/terraform.tfstate", `{"backend": hunter2}`)
	f.refuses("record of the backend", "not valid JSON")
	f.write(".terraform/terraform.tfstate", `{"version": 3}`)
	f.has("stale")
}

func TestStateFile(t *testing.T) {
	f := newFolder(t, "terraform {\n backend \"pg\" {}\n}")
	text := strings.ReplaceAll(stateWith("café"), "\n", "\r\n")
	for _, saved := range []string{text, "\ufeff" + text, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))} {
		f.file = f.write("saved", saved)
		f.has("café")
	}
	r := f.reader()
	r.maxSize = 100
	_, diags := r.Root(t.Context())
	wantError(t, diags, "over the limit")

	f.file = filepath.Join(f.dir, "typo")
	f.refuses("The file " + f.file + " cannot be read")
	f.file = f.dir
	f.refuses("cannot be read")
}

func TestRemoteLocal(t *testing.T) {
	f := newFolder(t, "")
	f.environ = []string{"TF_WORKSPACE=selected"}
	f.write("terraform.tfstate", stateWith("own"))
	f.write("net/state", stateWith("default"))
	f.write("net/spaces/eu/terraform.tfstate", stateWith("eu"))
	const net = "backend = \"local\"\nconfig = { path = \"net/state\", workspace_dir = \"net/spaces\" }\n"
	f.remoteHas(`backend = "local"`, "own")
	f.remoteHas(net, "default")
	f.remoteHas(net+`workspace = "eu"`, "eu")

	v, _ := f.remote(net + `defaults = { plain = "unused", extra = secret }`)
	outputs := v.GetAttr("outputs").AsValueMap()
	if outputs["plain"].AsString() != "default" || !outputs["extra"].HasMark(marks.Sensitive) || !v.GetAttr("workspace").IsNull() {
		t.Errorf("with defaults: %#v", v)
	}

	f.remoteRefuses(net+"workspace = \"us\"\ndefaults = { plain = 1 }", "There is no state in", "apply that configuration first")
	f.remoteRefuses(net+"workspace = secret", "There is no state in")
	f.remoteRefuses("backend = \"local\"\nconfig = { pth = \"net/state\" }", `"pth" is invalid`)
	f.write("net/state", `{"version": 4, "outputs": {"bad": {"value": "hunter2", "type": "number"}}}`)
	f.remoteRefuses(net, `its output "bad" does not have the type`)
}

func TestRemoteKeepsNoFailureAndNoOldState(t *testing.T) {
	f := newFolder(t, "")
	r := f.reader()
	read := func(path string) hcl.Diagnostics {
		config := remoteConfig("backend = \"local\"\nconfig = { path = \"" + path + "\" }")
		_, diags := r.Remote(t.Context(), remoteAddr("data.terraform_remote_state.r"), config)
		return diags
	}
	f.write("first", "{")
	wantError(t, read("first"), "first")
	for _, path := range []string{"first", "second", "third"} {
		f.write(path, stateWith(path))
		if diags := read(path); diags != nil {
			t.Errorf("%s: %v", path, diags)
		}
	}
	kept := 0
	for range r.states.Range {
		kept++
	}
	if kept != 1 {
		t.Errorf("%d states are kept, want 1", kept)
	}
}

func TestValidateRemote(t *testing.T) {
	for src, want := range map[string]string{
		"backend = unknown\nconfig = unknown": "",
		"backend = secret\ndefaults = {}":     "",
		`backend = "s4"`:                      `no backend "s4"`,
		`backend = null`:                      "must not be null",
		"backend = \"s3\"\nconfig = secret":   "config must be an object or a map",
		"backend = \"s3\"\ndefaults = [1]":    "defaults must be an object or a map",
		"backend = \"s3\"\noutputs = {}":      "cannot be set",
	} {
		if diags := state.ValidateRemote(remoteConfig(src)); (diags == nil) != (want == "") || !strings.Contains(diags.Error(), want) {
			t.Errorf("%s: got %v, want %q", src, diags, want)
		}
	}
	if diags := state.ValidateRemote(cty.DynamicVal); diags != nil {
		t.Error(diags)
	}
}

func TestMethodsForRemoteState(t *testing.T) {
	f := newFolder(t, `terraform {
		encryption {
			state { method = method.aes_gcm.own }
			remote_state_data_sources {
				remote_state_data_source "m[0].named" {
					method = method.aes_gcm.named
					fallback { method = method.aes_gcm.old }
				}
			}
		}
	}`)
	methods := func(addr string) string {
		return strings.Join(strings.Fields(must(f.reader().encryptionOfRemote(remoteAddr(addr))).stateBlock()), " ")
	}
	if got := methods("data.terraform_remote_state.named"); got != "" {
		t.Errorf("with no default: %s", got)
	}
	f.environ = []string{`TF_ENCRYPTION={"remote_state_data_sources": {"default": {"method": "method.aes_gcm.any"}}}`}
	for addr, want := range map[string]string{
		"module.m[0].data.terraform_remote_state.named": "state { method = method.aes_gcm.named fallback { method = method.aes_gcm.old } }",
		"data.terraform_remote_state.named":             "state { method = method.aes_gcm.any }",
	} {
		if got := methods(addr); got != want {
			t.Errorf("for %s: %s", addr, got)
		}
	}
	f.environ = []string{`TF_ENCRYPTION=passphrase = "hunter2`}
	f.remoteRefuses(`backend = "local"`, "neither valid HCL nor valid JSON")
}

func TestMovesThatCannotBeFollowed(t *testing.T) {
	move := func(from, to string) string { return "moved {\n from = " + from + "\n to = " + to + "\n}\n" }
	for main, want := range map[string]string{
		move("terraform_data.thing", "module.m"): "main.tf:1 needs a from and a to",
		move("terraform_data.thing", "1"):        "main.tf:1 needs a from and a to",
		move("terraform_data.thing", "terraform_data.b") + move("terraform_data.b", "terraform_data.thing"): "form a cycle",
	} {
		f := newFolder(t, main)
		f.write("terraform.tfstate", stateWith("a"))
		f.refuses(want)
	}
}

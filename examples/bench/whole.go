package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/tflease/tflease/provider"
)

// A workload is one ephemeral block, and a command that gets its secrets.
type workload struct {
	name, provider, typeName, arguments, secret string
	count                                       int
}

var workloads = []workload{
	{"One `random_password`", "random", "random_password", "length = 16", "result", 1},
	{"1,000 leases", "fake", "fake_lease", "", "secret", 1000},
	{"200 leases whose Close takes 50 ms", "fake", "fake_lease", `close { delay = "50ms" }`, "secret", 200},
}

const (
	requirement = `terraform {
  required_providers {
    %[1]s = { source = "registry.terraform.io/hashicorp/%[1]s" }
  }
}
`
	leases = `ephemeral %q "x" {
  count = %d
  %s
}
resource "terraform_data" "command" {
  provisioner "local-exec" {
    command     = "true"
    environment = { SECRETS = %s }
  }
}
`
	awsBlock = `ephemeral "aws_secretsmanager_secret_version" "x" {
  secret_id = "x"
}
`
)

// A lab is a scratch folder with our programs built in it.
type lab struct {
	dir, tools string
	env        []string
	built      func() error
}

func wholeProcess(ctx context.Context, tools, dir string) ([]experiment, error) {
	tools, err := filepath.Abs(tools)
	l := &lab{dir: dir, tools: tools, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "CHECKPOINT_DISABLE=1"}}
	l.built = sync.OnceValue(func() error { return l.build(ctx) })
	var all []experiment
	for i, w := range workloads {
		all = append(all, l.running(ctx, fmt.Sprint(i), w))
	}
	return append(all, l.validating(ctx)), err
}

func (l *lab) build(ctx context.Context) error {
	fake := filepath.Join("plugins/registry.terraform.io/hashicorp/fake/1.0.0", runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-fake")
	for out, pkg := range map[string]string{"tflease": "./cmd/tflease", fake: "./internal/fakeprovider/terraform-provider-fake", "floor": "./bench/floor"} {
		module := map[bool]string{true: ".", false: ".."}[out == "floor"]
		// As a release is built, and as the peers were.
		env := append(os.Environ(), "CGO_ENABLED=0")
		if _, err := output(ctx, module, env, "go", "build", "-trimpath", "-o", filepath.Join(l.dir, out), pkg); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) tool(name string) string { return filepath.Join(l.tools, "conda", "bin", name) }

// initialise makes a folder with the given configuration, and runs a peer's init in it.
func (l *lab) initialise(ctx context.Context, peer, dir, config string) error {
	if err := errors.Join(l.built(), os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "main.tf"), []byte(config), 0o600)); err != nil {
		return err
	}
	args := []string{l.tool(peer), "init"}
	for _, parent := range []string{l.dir, filepath.Join(l.tools, "conda"), filepath.Join(l.tools, "conda-aws")} {
		args = append(args, "-plugin-dir="+filepath.Join(parent, "plugins"))
	}
	_, err := output(ctx, dir, l.env, args...)
	return err
}

// timed returns a side that times a program. Every sample begins without a state file.
func (l *lab) timed(ready func() error, dir string, withMemory bool, args ...string) side {
	return func(ctx context.Context) (figures, error) {
		err := errors.Join(ready(), os.RemoveAll(filepath.Join(dir, "terraform.tfstate")))
		if err != nil {
			return nil, err
		}
		memory := peaks{}
		watch := map[bool]func(int){true: memory.watch}[withMemory]
		took := nanoseconds(func() { _, err = runProgram(ctx, dir, l.env, watch, args...) })
		return figures{"ms": took / ms, "MB": memory.total() / mb}, err
	}
}

// running compares tflease run with the peers and the floor. It runs in
// Terraform's folder, so like the peers it checks the lock file's hash.
func (l *lab) running(ctx context.Context, id string, w workload) experiment {
	secrets := fmt.Sprintf(`join(",", ephemeral.%s.x[*].%s)`, w.typeName, w.secret)
	config := fmt.Sprintf(requirement, w.provider) + fmt.Sprintf(leases, w.typeName, w.count, w.arguments, secrets)
	dir := func(peer string) string { return filepath.Join(l.dir, peer+id) }
	ready := sync.OnceValue(func() error {
		for _, peer := range []string{"terraform", "tofu"} {
			if err := l.initialise(ctx, peer, dir(peer), config); err != nil {
				return err
			}
			if _, err := output(ctx, dir(peer), l.env, l.tool(peer), "plan", "-out=plan"); err != nil {
				return err
			}
		}
		return writeJob(ctx, dir("terraform"), w)
	})
	return experiment{"run, " + w.name, []side{
		l.timed(ready, dir("terraform"), false, filepath.Join(l.dir, "tflease"), "run", "-env", "SECRETS="+secrets, "--", "true"),
		l.timed(ready, dir("terraform"), false, l.tool("terraform"), "apply", "plan"),
		l.timed(ready, dir("tofu"), false, l.tool("tofu"), "apply", "plan"),
		l.timed(ready, dir("terraform"), false, filepath.Join(l.dir, "floor"), "job.json"),
	}, func(m []figures) []line {
		ours := m[0]["ms"]
		return []line{
			compare("`tflease run`: "+w.name, ours, "terraform", m[1]["ms"], "ms").atMost(0.5),
			compare("the same", ours, "tofu", m[2]["ms"], "ms").atMost(0.5),
			compare("the same", ours, "floor", m[3]["ms"], "ms").must("aim 1.25", ours <= 1.25*m[3]["ms"]),
		}
	}}
}

func (l *lab) validating(ctx context.Context) experiment {
	dir := filepath.Join(l.dir, "aws")
	ready := sync.OnceValue(func() error { return l.initialise(ctx, "terraform", dir, fmt.Sprintf(requirement, "aws")+awsBlock) })
	return experiment{"validate", []side{
		l.timed(ready, dir, true, filepath.Join(l.dir, "tflease"), "validate"),
		l.timed(ready, dir, true, l.tool("terraform"), "validate"),
	}, func(m []figures) []line {
		return []line{
			compare("`tflease validate` with the AWS provider", m[0]["ms"], "terraform", m[1]["ms"], "ms"),
			compare("the host's peak memory", m[0]["MB"], "terraform", m[1]["MB"], "MB"),
		}
	}}
}

// writeJob does beforehand all that the floor would need HCL and a schema for.
func writeJob(ctx context.Context, dir string, w workload) (err error) {
	binaries, _ := filepath.Glob(filepath.Join(dir, ".terraform/providers/*/*/*/*/*/terraform-provider-*"))
	if len(binaries) != 1 {
		return fmt.Errorf("init installed %q", binaries)
	}
	p, diags := provider.Start(ctx, binaries[0])
	if diags.HasErrors() {
		return diags
	}
	defer func() { check(p.Stop()) }()
	encode := func(schema *provider.Schema, source string) []byte {
		file, diags := hclsyntax.ParseConfig([]byte(source), "", hcl.InitialPos)
		value, more := hcldec.Decode(file.Body, schema.Spec(), nil)
		check(append(diags, more...))
		data, encodeErr := msgpack.Marshal(value, schema.ImpliedType())
		err = errors.Join(err, encodeErr)
		return data
	}
	schema, diags := p.EphemeralResourceSchema(w.typeName)
	check(diags)
	job, jsonErr := json.Marshal(struct {
		Binary, TypeName, Secret string
		Count                    int
		ProviderConfig, Config   []byte
	}{binaries[0], w.typeName, w.secret, w.count, encode(p.ConfigSchema(), ""), encode(schema, w.arguments)})
	return errors.Join(err, jsonErr, os.WriteFile(filepath.Join(dir, "job.json"), job, 0o600))
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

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
	peerTarget, floorTarget                     float64 // the highest ratios that are asked for, if any
}

var workloads = []workload{
	{"One `random_password`", "random", "random_password", "length = 16", "result", 1, 0, 0},
	{"1,000 leases", "bench", "bench_lease", "", "secret", 1000, 0.5, 1.5},
	{"200 leases whose Close takes 50 ms", "bench", "bench_lease", "close_ms = 50", "secret", 200, 0.5, 0},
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
)

func (l *lab) wholeProcess(ctx context.Context) (all []experiment) {
	for i, w := range workloads {
		all = append(all, l.running(ctx, fmt.Sprint(i), w))
	}
	return append(all, l.validating(ctx))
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
		return errors.Join(writeJob(ctx, dir("terraform"), w), l.warm(ctx, dir("terraform")))
	})
	run := []string{"run", "-env", "SECRETS=" + secrets, "--", "true"}
	return experiment{name: "run, " + w.name, sides: []side{
		l.timed(ready, dir("terraform"), false, l.program("tflease"), run...),
		l.timed(ready, dir("terraform"), false, l.tool("terraform"), "apply", "plan"),
		l.timed(ready, dir("tofu"), false, l.tool("tofu"), "apply", "plan"),
		l.timed(ready, dir("terraform"), false, l.program("floor"), "job.json"),
		l.timed(ready, dir("terraform"), false, l.program("released"), run...),
	}, report: func(m []figures) []line {
		ours := m[0]["ms"]
		return []line{
			compare("`tflease run`: "+w.name, ours, "terraform", m[1]["ms"], "ms").atMost(w.peerTarget),
			compare("the same", ours, "tofu", m[2]["ms"], "ms").atMost(w.peerTarget),
			compare("the same", ours, "floor", m[3]["ms"], "ms").atMost(w.floorTarget),
			compare("the same", ours, l.release, m[4]["ms"], "ms").atMost(1.1),
		}
	}}
}

// warm fills tflease's cache for the providers of a folder.
func (l *lab) warm(ctx context.Context, dir string) error {
	// A file that has only just been written is not trusted to be unchanged.
	time.Sleep(3 * time.Second)
	_, err := output(ctx, dir, l.env, l.program("tflease"), "validate")
	return err
}

// validating never configures the provider, so nothing leaves the machine.
func (l *lab) validating(ctx context.Context) experiment {
	w := workload{provider: "aws", typeName: "aws_secretsmanager_secret_version", arguments: `secret_id = "x"`}
	dir := filepath.Join(l.dir, "aws")
	ready := sync.OnceValue(func() error {
		config := fmt.Sprintf(requirement, w.provider) + fmt.Sprintf("ephemeral %q \"x\" {\n%s\n}\n", w.typeName, w.arguments)
		if err := l.initialise(ctx, "terraform", dir, config); err != nil {
			return err
		}
		return errors.Join(writeJob(ctx, dir, w), l.warm(ctx, dir))
	})
	uncached := *l
	uncached.env = append(slices.Clone(l.env), "TFLEASE_CACHE_DIR=off")
	return experiment{name: "validate", sides: []side{
		l.timed(ready, dir, true, l.program("tflease"), "validate"),
		l.timed(ready, dir, true, l.tool("terraform"), "validate"),
		l.timed(ready, dir, false, l.program("floor"), "job.json"),
		uncached.timed(ready, dir, false, l.program("tflease"), "validate"),
		l.timed(ready, dir, false, l.program("released"), "validate"),
	}, report: func(m []figures) []line {
		return []line{
			compare("A second `tflease validate` with the AWS provider", m[0]["ms"], "terraform", m[1]["ms"], "ms").atMost(1.0 / 7),
			compare("the same", m[0]["ms"], "floor", m[2]["ms"], "ms").must("aim 1.25", m[0]["ms"] <= 1.25*m[2]["ms"]),
			compare("the host's peak memory", m[0]["MB"], "terraform", m[1]["MB"], "MB"),
			compare("the time", m[0]["ms"], l.release, m[4]["ms"], "ms").atMost(1.1),
			compare("the time without the cache", m[3]["ms"], "terraform", m[1]["ms"], "ms"),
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

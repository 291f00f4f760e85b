package main

import (
	"flag"
	"fmt"
	"strings"
	"text/tabwriter"
)

const aboutRun = `The command gets each -env and -file, and each output that has ephemeral = true,
as an environment variable. Only the blocks that those values and -target need
are opened. EXPR is a Terraform expression, so plain text needs quotes of its
own: -env 'PGUSER="app"'.

Leases are renewed while the command runs. With -on-replace, one that is about to
expire is replaced too. If its provider tells no expiry, give one with -expires:
seconds, a duration such as 15m or an RFC 3339 time, which may come from self.

TF_LOG, TF_LOG_PROVIDER and TF_LOG_PATH show the providers' logs. Their schemas
are cached in TFLEASE_CACHE_DIR, which may be "off".

The exit status is the command's own if that is not 0, or 128 plus its signal;
else 125 if tflease had an error. It is 126 if the command cannot be run and 127
if it is not found.

Examples:
  tflease run -env PGPASSWORD=ephemeral.vault_kv_secret_v2.db.data.password -- psql -h db.internal
  tflease run -chdir=infra -file SSH_KEY=ephemeral.tls_private_key.ci.private_key_openssh -- ./deploy.sh
  tflease run -target=ephemeral.tunnel_ssh.db -on-lost=stop -- make migrate
  tflease run -mask -env-from ephemeral.tflease_vault_secret.api.data -unset=VAULT_TOKEN -- ./ci.sh
  tflease run -on-replace=restart -output='PG*' -- ./server
  tflease run -file VARS=local.secrets -file-name VARS=a.tfvars.json -file-args -- terraform apply -var-file={{VARS}}
`

const aboutValidate = `Providers are started for their schemas. None is configured, and nothing is opened.

Examples:
  tflease validate
  tflease validate -chdir=infra -env TOKEN=ephemeral.random_password.api.result
`

const aboutCheck = `It opens several real leases of the block, and renews and closes them in awkward
orders without waiting for real time. COMMAND gets the values as in run, and must
succeed after Open and after Renew, and fail after Close.

The exit status is 1 if it found a fault, and 125 if it could not check.

Examples:
  tflease check ephemeral.tflease_vault_secret.db
  tflease check -output='PG*' ephemeral.tflease_vault_secret.db -- psql -c 'select 1'
`

const aboutSchema = `In a folder with no configuration, it shows the built-in provider and those in
-plugin-dir.

Examples:
  tflease schema
  tflease schema random_password
  tflease schema tflease_vault_secret
`

const aboutCompletion = `Add one of these lines to your shell's startup file:
  eval "$(tflease completion bash)"    in ~/.bashrc
  eval "$(tflease completion zsh)"     in ~/.zshrc, after compinit
  tflease completion fish | source     in ~/.config/fish/config.fish
`

func overview() string {
	var b strings.Builder
	b.WriteString(`tflease runs a command with ephemeral resources, from any Terraform provider,
that live exactly as long as it does.

Usage: tflease COMMAND [FLAG...]

Commands:
`)
	// Those that read a configuration come first, and the rest after a gap.
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, c := range commands() {
		if c.name == "completion" {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "  %s\t%s\n", c.name, c.summary)
	}
	_ = w.Flush() // to memory
	b.WriteString(`
Example:
  tflease run -env PGPASSWORD=ephemeral.vault_kv_secret_v2.db.data.password -- psql -h db.internal
`)
	return b.String()
}

func (c command) usage() string {
	usage := "tflease " + c.name
	if len(c.flags) > 0 {
		usage += " [FLAG...]"
	}
	return strings.TrimSpace(usage + " " + c.operands)
}

func (c command) help() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s\n\n%s.\n", c.usage(), c.summary)
	if c.about != "" {
		b.WriteString("\n" + c.about)
	}
	if len(c.flags) > 0 {
		b.WriteString("\nFlags:\n")
	}
	c.flagSet(new(defaults())).VisitAll(func(f *flag.Flag) {
		form, usage := flag.UnquoteUsage(f)
		switch {
		case strings.Contains(form, "="):
			form = " " + form
		case form != "":
			form = "=" + form
		}
		fmt.Fprintf(&b, "  -%s%s\n      %s\n", f.Name, form, usage)
	})
	return b.String()
}

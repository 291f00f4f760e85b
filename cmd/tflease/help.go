package main

import (
	"flag"
	"fmt"
	"strings"
	"text/tabwriter"
)

const aboutRun = `The command gets each -env and -file, and each output that has ephemeral = true,
as an environment variable. Only the instances that those values and -target need
are opened. EXPR is a Terraform expression, so plain text needs quotes of its
own: -env 'PGUSER="app"'. It may name a block in a module, as
module.M.ephemeral.TYPE.NAME.ATTR.

Leases are renewed while the command runs. One that only files need is also
replaced before it expires; for the others, that takes -on-replace. If a provider
tells no expiry, give one with -expires: seconds, a duration such as 15m or an
RFC 3339 time, which may come from self.

TF_LOG, TF_LOG_PROVIDER and TF_LOG_PATH show the providers' logs. Their schemas
are cached in TFLEASE_CACHE_DIR, which may be "off".

The exit status is the command's own if that is not 0, or 128 plus its signal;
else 125 if tflease had an error. It is 126 if the command cannot be run and 127
if it is not found.

Examples:
  tflease run -env PGPASSWORD=ephemeral.tflease_vault_secret.db.data.password -- ./migrate.sh
  tflease run -chdir=infra -file TOKEN_FILE=ephemeral.tflease_command.token.value -- ./deploy.sh
  tflease run -target=ephemeral.tflease_command.tunnel -on-lost=stop -- make migrate
  tflease run -mask -env-from ephemeral.tflease_vault_secret.api.data -unset=VAULT_TOKEN -- ./ci.sh
  tflease run -on-replace=restart -output='PG*' -- ./server
  tflease run -file VARS=local.secrets -file-name VARS=a.tfvars.json -file-args -- terraform apply -var-file={{VARS}}
`

const aboutHold = `It opens what run would, and keeps it renewed and replaced until it gets a signal,
is released, or the time of -for is up. "tflease exec" gives the values to other
commands, and -file-dir puts files where a service can find them.

COMMAND runs to its end once the files are written, and again after each change.
If it fails it is tried again, and the old leases stay open meanwhile.

Examples:
  tflease hold -detach -for=1h
  tflease hold -name=web -file-dir=/run/web -file KEY=ephemeral.tflease_vault_secret.cert.data.private_key -file-name KEY=key.pem -- nginx -s reload
`

const aboutExec = `The leases that the command gets stay open while it runs, until they expire. The
exit status is as for run.

Examples:
  tflease exec -- psql -h db.internal -d app
  tflease exec -name=ci -mask -- ./test.sh
`

const aboutStatus = `It never shows a value. The exit status is 0 if every lease is live, 1 if one is
not, and 125 if there is no holder to ask.

Examples:
  tflease status
  tflease status -name=web -json
`

const aboutRotate = `It replaces the leases at each ADDR, or all, and whatever was opened from them. It
returns when the successors are in use. The old leases are closed once nothing is
known to use them, or after -drain.

Examples:
  tflease rotate
  tflease rotate -name=web ephemeral.tflease_vault_secret.cert
`

const aboutRelease = `It waits until the leases are closed, and shows the holder's warnings and errors.
The exit status is 125 if a lease is still open, or the holder had another error.
If a detached holder has ended already, it shows the errors which that left.

Examples:
  tflease release
  tflease release -name=ci
`

const aboutValidate = `Providers are started for their schemas. None is configured, and nothing is opened.

Examples:
  tflease validate
  tflease validate -chdir=infra -env TOKEN=ephemeral.tflease_command.token.value
`

const aboutCheck = `It opens several real leases of the block, and renews and closes them in awkward
orders without waiting for real time. COMMAND gets the values as in run, and must
succeed after Open and after Renew, and fail after Close.

The exit status is 1 if it found a fault, and 125 if it could not check.

Examples:
  tflease check ephemeral.tflease_vault_secret.db
  tflease check -output='PG*' ephemeral.tflease_vault_secret.db -- psql -d app -c 'select 1'
`

const aboutSchema = `In a folder with no configuration, it shows the built-in provider and those in
-plugin-dir.

Examples:
  tflease schema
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
	// Those that deal with leases come first, and the rest after a gap.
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
  tflease run -env PGPASSWORD=ephemeral.tflease_vault_secret.db.data.password -- ./migrate.sh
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

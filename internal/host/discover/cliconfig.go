package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	hcl1 "github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/v2"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

// maxBrackets bounds the depth to which HCL 1's parser recurses.
const maxBrackets = 10_000

// cliConfig is what the CLI configurations of Terraform and OpenTofu say about
// providers. Of two settings for the same thing, the first counts.
type cliConfig struct {
	pluginCache string
	mirrors     []root
	overrides   []override
}

// An override is an entry of dev_overrides.
type override struct {
	source registry.Source
	dir    string
	file   string // that sets it
}

// cliConfigFiles lists the files of both tools, since the user may use either.
func (c Config) cliConfigFiles(goos string) []string {
	if file := cmp.Or(c.Getenv("TF_CLI_CONFIG_FILE"), c.Getenv("TERRAFORM_CONFIG")); file != "" {
		return []string{file}
	}
	home, xdg := c.home(goos), c.Getenv("XDG_CONFIG_HOME")
	files := slices.Concat(under(home, ".terraformrc"), under(home, ".tofurc"), under(xdg, "opentofu", "tofurc"))
	dirs := slices.Concat(under(home, ".terraform.d"), under(xdg, "opentofu"))
	if goos == "windows" {
		files, dirs = slices.Concat(under(home, "terraform.rc"), under(home, "tofu.rc")), under(home, "terraform.d")
	}
	for _, dir := range dirs {
		entries, _ := readDir(dir) // Most users have no such folder.
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".tfrc") || strings.HasSuffix(name, ".tfrc.json") {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	return files
}

// readCLIConfig passes over a file that has a mistake, with a warning, as Terraform does.
func (c Config) readCLIConfig(goos string) (all cliConfig, diags hcl.Diagnostics) {
	for _, file := range c.cliConfigFiles(goos) {
		one, err := c.readCLIConfigFile(file)
		if err != nil {
			diags = append(diags, diag.Warningf(nil, "Invalid CLI configuration", "The settings in %s are ignored: %v.", file, err)...)
			continue
		}
		all.pluginCache = cmp.Or(all.pluginCache, one.pluginCache)
		all.mirrors = append(all.mirrors, one.mirrors...)
		all.overrides = append(all.overrides, one.overrides...)
	}
	return all, diags
}

func (c Config) readCLIConfigFile(file string) (cli cliConfig, err error) {
	if err := regularFile(file); errors.Is(err, fs.ErrNotExist) || file == os.DevNull {
		return cli, nil
	} else if err != nil {
		return cli, err
	}
	src, diags := c.Read(file)
	if diags.HasErrors() {
		return cli, errors.New(strings.TrimSuffix(diags[0].Detail, "."))
	}
	body, err := parseHCL1(string(src))
	if err != nil {
		return cli, err
	}
	var top struct {
		PluginCache string `hcl:"plugin_cache_dir"`
	}
	if hcl1.DecodeObject(&top, body) != nil {
		return cli, errors.New("plugin_cache_dir must be a string")
	}
	cli.pluginCache = os.Expand(top.PluginCache, c.Getenv)
	for _, installation := range blocks(body, "provider_installation") {
		for _, block := range blocks(installation, "filesystem_mirror") {
			mirror, err := c.decodeMirror(block)
			if err != nil {
				return cli, err
			}
			cli.mirrors = append(cli.mirrors, mirror)
		}
		for _, block := range blocks(installation, "dev_overrides") {
			overrides, err := c.decodeOverrides(block, file)
			if err != nil {
				return cli, err
			}
			cli.overrides = append(cli.overrides, overrides...)
		}
	}
	return cli, nil
}

// parseHCL1 reads HCL 1 or its JSON form. The file may hold credentials, so the
// error does not pass on the parser's, which quotes the text.
func parseHCL1(src string) (body *ast.ObjectList, err error) {
	invalid := errors.New("it is not valid HCL or JSON")
	defer func() {
		if recover() != nil { // The parser panics on some malformed strings.
			body, err = nil, invalid
		}
	}()
	if strings.Count(src, "[")+strings.Count(src, "{") > maxBrackets {
		return nil, fmt.Errorf("it has more than %d blocks and lists", maxBrackets)
	}
	// The parser would take all that follows a comment for part of it. JSON has none.
	if text := strings.TrimSpace(src); strings.Contains(text, "\r") && !strings.Contains(src, "\n") && text[0] != '{' {
		return nil, errors.New("its lines end in a carriage return alone")
	}
	file, err := hcl1.Parse(src)
	if at, ok := errors.AsType[*parser.PosError](err); ok {
		return nil, fmt.Errorf("there is a syntax error at line %d, column %d", at.Pos.Line, at.Pos.Column)
	} else if err != nil {
		return nil, invalid
	}
	body = file.Node.(*ast.ObjectList)
	ast.Walk(body, func(n ast.Node) (ast.Node, bool) {
		switch n := n.(type) { // Reading a malformed string panics. Do it now, while that is recovered from.
		case *ast.ObjectKey:
			n.Token.Value()
		case *ast.LiteralType:
			if strings.HasPrefix(n.Token.Text, `"`) {
				n.Token.Value()
			}
		}
		return n, true
	})
	return body, nil
}

// blocks returns the bodies of the blocks of one type.
func blocks(body *ast.ObjectList, name string) (bodies []*ast.ObjectList) {
	for _, item := range body.Filter(name).Items {
		if len(item.Keys) > 0 { // JSON's nested objects come as one item with several keys.
			bodies = append(bodies, &ast.ObjectList{Items: []*ast.ObjectItem{item}})
		} else if object, ok := item.Val.(*ast.ObjectType); ok {
			bodies = append(bodies, object.List)
		}
	}
	return bodies
}

func (c Config) decodeMirror(block *ast.ObjectList) (mirror root, err error) {
	var settings struct {
		Path             string
		Include, Exclude []string
	}
	if hcl1.DecodeObject(&settings, block) != nil || settings.Path == "" {
		return root{}, errors.New("a filesystem_mirror needs a path, and its include and exclude must be lists of strings")
	}
	mirror.dir = c.inDir(settings.Path)
	mirror.include, err = parsePatterns(settings.Include)
	if err == nil {
		mirror.exclude, err = parsePatterns(settings.Exclude)
	}
	return mirror, err
}

func (c Config) decodeOverrides(block *ast.ObjectList, file string) (all []override, err error) {
	var dirs map[string]string
	if hcl1.DecodeObject(&dirs, block) != nil {
		return nil, errors.New(`each entry of dev_overrides must have the form "SOURCE" = "FOLDER"`)
	}
	for _, text := range slices.Sorted(maps.Keys(dirs)) {
		source, err := registry.ParseSource(text)
		if err != nil {
			return nil, fmt.Errorf("in dev_overrides, %q is not a provider source address", text)
		}
		all = append(all, override{source, c.inDir(os.Expand(dirs[text], c.Getenv)), file})
	}
	return all, nil
}

// A pattern is a source address in which "*" stands for any whole part.
type pattern registry.Source

func parsePatterns(texts []string) (all []pattern, err error) {
	for _, text := range texts {
		parts := strings.Split(strings.ToLower(text), "/")
		valid := (len(parts) == 2 || len(parts) == 3) && !slices.ContainsFunc(parts, func(part string) bool {
			return part == "" || part != "*" && strings.Contains(part, "*")
		})
		if len(parts) == 2 {
			parts = slices.Insert(parts, 0, "")
		} else if valid && parts[0] != "*" {
			host, err := svchost.ForComparison(parts[0])
			parts[0], valid = string(host), err == nil
		}
		if !valid {
			return nil, fmt.Errorf("%q is not a pattern of the form [HOST/]NAMESPACE/TYPE, with * for a whole part", text)
		}
		all = append(all, pattern{parts[0], parts[1], parts[2]})
	}
	return all, nil
}

// matches takes a source that has a host.
func (p pattern) matches(s registry.Source) bool {
	is := func(want, got string) bool { return want == "*" || want == got }
	return (is(p.Host, s.Host) || p.Host == s.Key().Host) && is(p.Namespace, s.Namespace) && is(p.Type, s.Type)
}

// Package funcs provides the functions of Terraform's expression language.
//
// Library implementations are used where they behave as Terraform's do. Every
// function carries marks and unknown values through, refuses input past the
// limits in limits.go, and keeps marked values out of its errors.
package funcs

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"path/filepath"
	"strings"

	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/tflease/tflease/internal/leaf/nfc"
)

// corePrefix is the namespace under which every function has a second name.
const corePrefix = "core::"

// A Library gives the functions for one configuration.
type Library struct {
	Dir     string       // where relative paths start
	Changes *nfc.Changes // is told of the text that functions read and decode; may be nil
}

// Table returns every function by name, and again as core::NAME. The functions are
// safe for concurrent use, and the map is the caller's own.
func (lib Library) Table() map[string]function.Function { return newTable(lib.folder()) }

func (lib Library) folder() folder {
	dir := newFolder(lib.Dir, defaultLimits())
	dir.changes = lib.Changes
	return dir
}

func newTable(dir folder) map[string]function.Function {
	others := withCoreNames(plainFunctions(dir))
	table := templates{dir: dir, others: func() map[string]function.Function { return others }}.functions()
	maps.Copy(table, others)
	return table
}

// plainFunctions gives all the functions but those that render templates.
func plainFunctions(dir folder) map[string]function.Function {
	l := dir.limits
	b64 := base64.StdEncoding.EncodeToString

	table := map[string]function.Function{
		// Strings.
		"chomp":       stdlib.ChompFunc,
		"endswith":    stringTest(strings.HasSuffix, "suffix"),
		"format":      checked(stdlib.FormatFunc, l.checkFormat),
		"formatlist":  checked(stdlib.FormatListFunc, l.checkFormatList),
		"indent":      checked(stdlib.IndentFunc, l.checkIndent),
		"join":        checked(stdlib.JoinFunc, l.checkJoin),
		"lower":       stdlib.LowerFunc,
		"regex":       stdlib.RegexFunc,
		"regexall":    checked(stdlib.RegexAllFunc, l.checkRegexAll),
		"replace":     stringFunc(l.replace, "str", "substr", "replace"),
		"split":       checked(stdlib.SplitFunc, l.checkSplit),
		"startswith":  stringTest(strings.HasPrefix, "prefix"),
		"strcontains": stringTest(strings.Contains, "substr"),
		"strrev":      stdlib.ReverseFunc,
		"substr":      stdlib.SubstrFunc,
		"title":       stdlib.TitleFunc,
		"trim":        stdlib.TrimFunc,
		"trimprefix":  stdlib.TrimPrefixFunc,
		"trimspace":   stdlib.TrimSpaceFunc,
		"trimsuffix":  stdlib.TrimSuffixFunc,
		"upper":       stdlib.UpperFunc,

		// Collections.
		"alltrue":         quantifier(false),
		"anytrue":         quantifier(true),
		"chunklist":       stdlib.ChunklistFunc,
		"coalesce":        coalesceFunc,
		"coalescelist":    stdlib.CoalesceListFunc,
		"compact":         stdlib.CompactFunc,
		"concat":          stdlib.ConcatFunc,
		"contains":        containsFunc,
		"distinct":        distinctFunc,
		"element":         stdlib.ElementFunc,
		"flatten":         stdlib.FlattenFunc,
		"index":           indexFunc,
		"keys":            stdlib.KeysFunc,
		"length":          lengthFunc,
		"lookup":          lookupFunc,
		"matchkeys":       matchKeysFunc,
		"merge":           stdlib.MergeFunc,
		"one":             oneFunc,
		"range":           stdlib.RangeFunc,
		"reverse":         stdlib.ReverseListFunc,
		"setintersection": stdlib.SetIntersectionFunc,
		"setproduct":      checked(stdlib.SetProductFunc, l.checkProduct),
		"setsubtract":     stdlib.SetSubtractFunc,
		"setunion":        stdlib.SetUnionFunc,
		"slice":           stdlib.SliceFunc,
		"sort":            stdlib.SortFunc,
		"sum":             sumFunc,
		"transpose":       transposeFunc,
		"values":          stdlib.ValuesFunc,
		"zipmap":          stdlib.ZipmapFunc,

		// Numbers.
		"abs":      stdlib.AbsoluteFunc,
		"ceil":     stdlib.CeilFunc,
		"floor":    stdlib.FloorFunc,
		"log":      stdlib.LogFunc,
		"max":      stdlib.MaxFunc,
		"min":      stdlib.MinFunc,
		"parseint": stdlib.ParseIntFunc,
		"pow":      stdlib.PowFunc,
		"signum":   signumFunc,

		// Encodings.
		"base64decode":     dir.decoder("base64decode", base64Decode, "str"),
		"base64encode":     dir.encoder(base64Encode, "str"),
		"base64gunzip":     dir.decoder("base64gunzip", l.base64Gunzip, "str"),
		"base64gzip":       dir.encoder(base64Gzip, "str"),
		"csvdecode":        checked(stdlib.CSVDecodeFunc, l.checkCSV),
		"jsondecode":       dir.parser("jsondecode", checked(stdlib.JSONDecodeFunc, l.checkJSON)),
		"jsonencode":       stdlib.JSONEncodeFunc,
		"textdecodebase64": dir.decoder("textdecodebase64", textDecodeBase64, "source", "encoding"),
		"textencodebase64": dir.encoder(textEncodeBase64, "string", "encoding"),
		"urldecode":        dir.decoder("urldecode", urlDecode, "str"),
		"urlencode":        dir.encoder(urlEncode, "str"),
		"yamldecode":       dir.parser("yamldecode", dynamicFunc(stringParams("src"), nil, l.yamlDecode)),
		"yamlencode":       yaml.YAMLEncodeFunc,

		// Conversions.
		"tobool":   conversion(cty.Bool),
		"tolist":   conversion(cty.List(cty.DynamicPseudoType)),
		"tomap":    conversion(cty.Map(cty.DynamicPseudoType)),
		"tonumber": conversion(cty.Number),
		"toset":    conversion(cty.Set(cty.DynamicPseudoType)),
		"tostring": conversion(cty.String),

		// Hashes and cryptography.
		"base64sha256": stringHash(sha256.New, b64),
		"base64sha512": stringHash(sha512.New, b64),
		"bcrypt":       bcryptFunc,
		"md5":          stringHash(md5.New, hex.EncodeToString),
		"rsadecrypt":   dir.decoder("rsadecrypt", rsaDecrypt, "ciphertext", "privatekey"),
		"sha1":         stringHash(sha1.New, hex.EncodeToString),
		"sha256":       stringHash(sha256.New, hex.EncodeToString),
		"sha512":       stringHash(sha512.New, hex.EncodeToString),
		"uuid":         stringFunc(randomUUID),
		"uuidv5":       stringFunc(namedUUID, "namespace", "name"),

		// Networks.
		"cidrcontains": cidrContainsFunc,
		"cidrhost":     cidrHostFunc,
		"cidrnetmask":  stringFunc(cidrNetmask, "prefix"),
		"cidrsubnet":   cidrSubnetFunc,
		"cidrsubnets":  cidrSubnetsFunc,

		// Files.
		"abspath":          stringFunc(dir.absPath, "path"),
		"basename":         mapping(filepath.Base, "path"),
		"dirname":          mapping(filepath.Dir, "path"),
		"file":             stringFunc(dir.text, "path"),
		"filebase64":       stringFunc(dir.base64, "path"),
		"filebase64sha256": dir.hashFunc(sha256.New, b64),
		"filebase64sha512": dir.hashFunc(sha512.New, b64),
		"fileexists":       dir.existsFunc(),
		"filemd5":          dir.hashFunc(md5.New, hex.EncodeToString),
		"fileset":          dir.setFunc(),
		"filesha1":         dir.hashFunc(sha1.New, hex.EncodeToString),
		"filesha256":       dir.hashFunc(sha256.New, hex.EncodeToString),
		"filesha512":       dir.hashFunc(sha512.New, hex.EncodeToString),
		"pathexpand":       stringFunc(func(args []string) (string, error) { return expandHome(args[0]) }, "path"),

		// Time.
		"formatdate": stdlib.FormatDateFunc,
		"timeadd":    stdlib.TimeAddFunc,
		"timecmp":    timeCmpFunc,
		"timestamp":  timestampFunc,
	}
	for name, f := range table {
		table[name] = l.guard(f)
	}
	table["element"] = picking(table["element"], narrowElement)
	table["length"] = counting(table["length"])
	table["lookup"] = picking(table["lookup"], narrowLookup)

	// These take expressions or change marks, and quote no argument.
	table["can"] = canFunc
	table["try"] = tryFunc
	table["ephemeralasnull"] = markFunc(ephemeralAsNull)
	table["issensitive"] = markFunc(isSensitive)
	table["nonsensitive"] = markFunc(nonSensitive)
	table["sensitive"] = markFunc(sensitive)
	return table
}

func withCoreNames(table map[string]function.Function) map[string]function.Function {
	both := make(map[string]function.Function, 2*len(table))
	for name, f := range table {
		both[name] = f
		both[corePrefix+name] = f
	}
	return both
}

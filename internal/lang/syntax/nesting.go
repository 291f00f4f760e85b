package syntax

import (
	"bytes"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/leaf/diag"
)

const (
	// maxOperators bounds a chain such as a+b+c or a[i][j], which needs no
	// brackets to make a tree as deep as it is long.
	maxOperators = 2000
	// maxBraces bounds the opening braces of a file. After a syntax error HCL's
	// parser may skip closing braces, and then recurses for each block that
	// follows, although the text does not nest.
	maxBraces = 100_000

	// maxTokens keeps the parser to about a second.
	maxTokens = 1_000_000
	// maxCopied bounds the bytes that HCL's parser moves to join the pieces of
	// strings, which grow with the square of their number. It allows a heredoc
	// of 10,000 lines of 80 bytes.
	maxCopied = 5_000_000_000
	// previewSize is how much of a large text is measured first, so that most
	// texts past a limit are refused before all of them is split into tokens.
	previewSize = 64 << 10
)

type lexer func(src []byte, filename string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

// parseCost adds up what the texts of one file will cost to parse.
type parseCost struct {
	tokens, braces int
	copied         int64
}

// check measures text by HCL's own tokens, so that the two agree on what is a
// string or a comment. byLine says that a newline ends an expression.
func (g *parseCost) check(lex lexer, src []byte, filename string, start hcl.Pos, byLine bool) hcl.Diagnostics {
	for size := previewSize; size < len(src); size *= 16 {
		tokens, _ := scan(lex, src[:size], filename, start)
		preview := *g
		if diags := preview.measure(tokens, byLine); diags != nil {
			return diags
		}
	}
	tokens, unclosed := scan(lex, src, filename, start)
	if unclosed != nil {
		return diag.Errorf(unclosed, "Unclosed comment", "This comment has no closing */.")
	}
	if diags := checkEncoding(src, tokens); diags != nil {
		return diags
	}
	return g.measure(tokens, byLine)
}

// scan gives the tokens of src, and the start of an unclosed comment if it has
// one. It appends "*/" to the text: without that, the lexer would search to the
// end of the text again from every "/*".
func scan(lex lexer, src []byte, filename string, start hcl.Pos) (tokens hclsyntax.Tokens, unclosed *hcl.Range) {
	tokens, _ = lex(slices.Concat(src, []byte(" */")), filename, start) // the parser repeats these errors
	end := start.Byte + len(src)
	for len(tokens) > 0 && tokens[len(tokens)-1].Range.Start.Byte >= end {
		tokens = tokens[:len(tokens)-1]
	}
	if len(tokens) > 0 {
		last := tokens[len(tokens)-1]
		if at := last.Range; last.Type == hclsyntax.TokenComment && at.End.Byte > end && bytes.HasPrefix(last.Bytes, []byte("/*")) {
			at.End = hcl.Pos{Line: at.Start.Line, Column: at.Start.Column + 2, Byte: at.Start.Byte + 2}
			return tokens, &at
		}
	}
	return tokens, nil
}

// pieces estimates the parser's work on one string. The lexer splits a string at
// each newline, "$" and "%". The parser joins the pieces one at a time, and each
// time copies the text so far and shifts the remaining pieces.
type pieces struct{ text, joins int64 }

// add gives the bytes that are copied for tok.
func (p *pieces) add(tok hclsyntax.Token) int64 {
	const pieceSize = 16
	switch tok.Type {
	case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
		if p.text > 0 {
			p.joins++
		}
		p.text += int64(len(tok.Bytes))
	case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
		p.text = 0
	default:
		return 0
	}
	return p.text + pieceSize*p.joins
}

// level is a bracket, string or directive that is still open.
type level struct {
	closer    hclsyntax.TokenType
	byLine    bool
	body      bool    // of the file, or of a block that spans lines
	operators int     // in the unfinished expressions of this level and those around it
	pieces    *pieces // of the innermost string
}

// endDirective stands for the closer of %{ if } and %{ for }.
const endDirective = hclsyntax.TokenNil

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

func (g *parseCost) measure(tokens hclsyntax.Tokens, byLine bool) hcl.Diagnostics {
	stack := []level{{closer: hclsyntax.TokenEOF, byLine: byLine, body: byLine, pieces: new(pieces)}}
	top := func() *level { return &stack[len(stack)-1] }
	pop := func(closer hclsyntax.TokenType) {
		if len(stack) > 1 && top().closer == closer {
			stack = stack[:len(stack)-1]
		}
	}
	endExpression := func() {
		top().operators = 0
		if len(stack) > 1 {
			top().operators = stack[len(stack)-2].operators
		}
	}
	for i, tok := range tokens {
		g.tokens++
		g.copied += top().pieces.add(tok)
		switch tok.Type {
		case hclsyntax.TokenComma:
			endExpression()
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			if top().byLine && bytes.HasSuffix(tok.Bytes, []byte("\n")) {
				endExpression()
			}
		case hclsyntax.TokenOBrace:
			g.braces++
		case hclsyntax.TokenTemplateControl:
			switch keyword(tokens[i+1:]) {
			case "if", "for":
				stack = append(stack, level{closer: endDirective, operators: top().operators, pieces: top().pieces})
			case "endif", "endfor":
				pop(endDirective)
			}
		case hclsyntax.TokenNumberLit:
			if hugeNumber(tok.Bytes) {
				return numberOutOfRange(&tokens[i].Range)
			}
		case hclsyntax.TokenOBrack, hclsyntax.TokenQuestion, hclsyntax.TokenBang, hclsyntax.TokenAnd, hclsyntax.TokenOr,
			hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
			hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			top().operators++
		}
		if closer, ok := closers[tok.Type]; ok {
			byLine := tok.Type == hclsyntax.TokenOBrace && keyword(tokens[i+1:]) != "for"
			body := byLine && top().body && opensBody(tokens, i)
			stack = append(stack, level{closer: closer, byLine: byLine, body: body, operators: top().operators, pieces: top().pieces})
			if tok.Type == hclsyntax.TokenOQuote || tok.Type == hclsyntax.TokenOHeredoc {
				top().pieces = new(pieces)
			}
		} else if tok.Type != hclsyntax.TokenCBrace || !top().body || startsLine(tokens, i) {
			// The parser skips a block's closing brace that does not start a line.
			pop(tok.Type)
		}

		switch at := &tokens[i].Range; {
		case len(stack)-1 > MaxDepth:
			return tooDeep(at)
		case top().operators > maxOperators:
			return limitErrorf(at, "Expression too long", "An expression may chain at most %d operators.", maxOperators)
		case g.braces > maxBraces:
			return limitErrorf(at, "Too many blocks", "A file may hold at most %d blocks and objects.", maxBraces)
		case g.tokens > maxTokens:
			return tooManyTokens(at)
		case g.copied > maxCopied:
			return limitErrorf(at, "String too long", "The strings up to here have too many lines, or too many $ and %% characters. Put the text in a file, and read it with the function file.")
		}
	}
	return nil
}

// opensBody reports whether the brace tokens[i] follows a block's type or
// label, and ends its line.
func opensBody(tokens hclsyntax.Tokens, i int) bool {
	return i > 0 && (tokens[i-1].Type == hclsyntax.TokenIdent || tokens[i-1].Type == hclsyntax.TokenCQuote) &&
		i+1 < len(tokens) && tokens[i+1].Type == hclsyntax.TokenNewline
}

// startsLine takes any comment before tokens[i] for the end of a line.
func startsLine(tokens hclsyntax.Tokens, i int) bool {
	return i == 0 || tokens[i-1].Type == hclsyntax.TokenNewline || tokens[i-1].Type == hclsyntax.TokenComment
}

// keyword is the text of the first token that is not a newline or a comment,
// if that is a name.
func keyword(tokens hclsyntax.Tokens) string {
	for _, tok := range tokens {
		if tok.Type == hclsyntax.TokenIdent {
			return string(tok.Bytes)
		}
		if tok.Type != hclsyntax.TokenNewline && tok.Type != hclsyntax.TokenComment {
			break
		}
	}
	return ""
}

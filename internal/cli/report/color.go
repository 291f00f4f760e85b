package report

const (
	bold   = "1"
	red    = "1;31"
	yellow = "1;33"
)

// palette is true if colour is on.
type palette bool

func (p palette) paint(style, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

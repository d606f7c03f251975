package view

import (
	"math"
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

var hundred = usage.Known(100)

// A look is how a span stands out. No look is the only sign of anything.
type look int

const (
	plain look = iota
	faint
	strong
	busy
	alarming
)

func (l look) style() tcell.Style {
	base := tcell.StyleDefault
	return [...]tcell.Style{base, base.Dim(true), base.Bold(true), base.Foreground(tcell.ColorGreen), base.Foreground(tcell.ColorRed)}[l]
}

type span struct {
	text string
	look look
}

// A row is one line of the screen.
type row []span

func (r row) draw(screen tcell.Screen, y int) {
	x := 0
	for _, s := range r {
		shown := text.Line(s.text)
		screen.PutStrStyled(x, y, shown, s.look.style())
		x += uniseg.StringWidth(shown)
	}
}

// pad fills a column to its width, and leaves a gap after it.
func pad(s string, width int) string {
	s = text.Line(s)
	return s + strings.Repeat(" ", max(width-uniseg.StringWidth(s), 0)+1)
}

// bar draws a share. It is blank only where the share is unavailable.
func bar(share usage.Figure, width int, l look) row {
	if !share.Known {
		return row{{pad("", width), plain}}
	}
	filled := int(math.Round(min(share.Value, 1) * float64(width)))
	return row{{strings.Repeat("█", filled), l}, {strings.Repeat("·", width-filled) + " ", faint}}
}

// sparkline draws the last shares, a column each, against the right edge.
func sparkline(shares []usage.Figure, width int) string {
	shares = shares[max(len(shares)-width, 0):]
	line := []rune(strings.Repeat(" ", width-len(shares)))
	for _, share := range shares {
		line = append(line, level(share))
	}
	return string(line)
}

func level(share usage.Figure) rune {
	if !share.Known {
		return '?'
	}
	const lowest, steps = '▁', 7
	return lowest + rune(math.Round(min(share.Value, 1)*steps))
}

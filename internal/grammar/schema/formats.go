package schema

import (
	"fmt"
	"strings"
)

const (
	anyText = `[\s\S]*`
	hex     = `[0-9a-fA-F]`

	// The year 0 and leap seconds are left out, since most libraries cannot hold them.
	year      = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	fourth    = `(?:0[48]|[2468][048]|[13579][26])`
	monthDay  = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	date      = `(?:` + year + `-` + monthDay + `|(?:\d\d` + fourth + `|` + fourth + `00)-02-29)`
	clock     = `(?:[01]\d|2[0-3]):[0-5]\d`
	timeOfDay = clock + `:[0-5]\d(?:\.\d{1,9})?(?:[Zz]|[+-]` + clock + `)`
	dateTime  = date + `[Tt]` + timeOfDay

	hours    = `T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)`
	duration = `P(?:(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)(?:` + hours + `)?|` + hours + `|\d+W)`

	octet = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4  = octet + `(?:\.` + octet + `){3}`

	// Hyphens in the third and fourth place mark an encoded label, which would have to decode.
	letter   = `[a-zA-Z0-9]`
	inner    = `[a-zA-Z0-9-]`
	notTwo   = `(?:` + letter + inner + `|-` + letter + `)`
	label    = letter + `(?:(?:` + inner + `{0,2}|` + inner + notTwo + inner + `{0,58})` + letter + `)?`
	hostname = label + `(?:\.` + label + `)*`
	atom     = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
	email    = atom + `(?:\.` + atom + `)*@` + hostname

	unreserved = `a-zA-Z0-9._~!$&'()*+,;=\-`
	percent    = `%` + hex + hex
	ucs        = "\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"

	variable = `\w+(?:\.\w+)*(?::[1-9]\d{0,3}|\*)?`
	pointer  = `(?:/(?:[^~/]|~[01])*)*`
	natural  = `(?:0|[1-9]\d*)`
	release  = `(?:` + natural + `|\d*[a-zA-Z-]` + inner + `*)`

	// What means the same in every dialect of regular expressions, in groups one deep.
	regexClass  = `\[\^?(?:a-z|A-Z|0-9|[a-zA-Z0-9_.]|\\[dws])+-?\]`
	regexAtom   = `(?:[a-zA-Z0-9 _/:@,;=<>!#%&~'".-]|\\[dDwWsS.*+?()|^$\[\]{}/\\]|` + regexClass + `)`
	regexRepeat = `(?:[*+?]\??|\{(?:\d\d?,?|[01],[1-9]|\d,[1-9]\d)\})?`
	regexPlain  = `(?:` + regexAtom + regexRepeat + `|[|^$])`
)

// formats has those of the drafts, and two that validators commonly add. Any other is an annotation.
var formats = map[string]*format{
	"date":      newFormat(`\d+-\d+-\d+\s*`, date),
	"time":      newFormat(`[\d+-]+:[\d+-]+:`+anyText, timeOfDay),
	"date-time": newFormat(`\d+-\d+-\d+[Tt ]`+anyText, dateTime),
	"duration":  newFormat(`[+-]?[Pp]`+anyText, duration),
	"period":    newFormat(anyText+`/`+anyText, dateTime+`/(?:`+dateTime+`|`+duration+`)|`+duration+`/`+dateTime),

	"email":        newFormat(anyText+`@`+anyText, email, `[^@]{1,64}@[^@]{1,189}`),
	"idn-email":    newFormat(anyText+`@`+anyText, email, `[^@]{1,64}@[^@]{1,189}`),
	"hostname":     newFormat(`[^ /:@]*`, hostname, `.{1,253}`),
	"idn-hostname": newFormat(`[^ /:@]*`, hostname, `.{1,253}`),
	"ipv4":         newFormat(`[\d+-]+(?:\.[\d+-]+){3}\s*`, ipv4),
	"ipv6":         newFormat(hex+`*:`+hex+`*:`+anyText, ipv6()),
	"uuid":         newFormat(anyText+`-`+anyText, hex+`{8}(?:-`+hex+`{4}){3}-`+hex+`{12}`),

	"uri":           newFormat(`[a-zA-Z][a-zA-Z0-9+.-]*:`+anyText, uri("", false)),
	"iri":           newFormat(`[a-zA-Z][a-zA-Z0-9+.-]*:`+anyText, uri(ucs, false)),
	"uri-reference": newFormat(anyText, uri("", true)),
	"iri-reference": newFormat(anyText, uri(ucs, true)),
	"uri-template":  newFormat(anyText, uriTemplate()),

	"json-pointer":          newFormat(pointer, pointer),
	"relative-json-pointer": newFormat(`\d`+anyText, natural+`(?:#|`+pointer+`)`),
	"regex":                 newFormat(anyText, `(?:`+regexPlain+`|\((?:\?:)?`+regexPlain+`*\)`+`[*+?]?)*`),
	"semver": newFormat(`\d+\.\d+\.`+anyText,
		natural+`(?:\.`+natural+`){2}(?:-`+release+`(?:\.`+release+`)*)?(?:\+`+inner+`+(?:\.`+inner+`+)*)?`),
}

// ipv6 has eight groups, or at most seven around a "::". An IPv4 address may stand for the last two.
func ipv6() string {
	const group = hex + `{1,4}`
	forms := []string{`(?:` + group + `:){6}(?:` + group + `:` + group + `|` + ipv4 + `)`}
	for before := range 8 {
		form, room := strings.Repeat(group+`:`, before)+`:`, 7-before
		if before == 0 {
			form = `::`
		}
		if room == 1 {
			form += `(?:` + group + `)?`
		} else if room > 1 {
			form += fmt.Sprintf(`(?:(?:%s:){0,%d}(?:%[1]s(?::%[1]s)?|%[3]s))?`, group, room-2, ipv4)
		}
		forms = append(forms, form)
	}
	return `(?:` + strings.Join(forms, `|`) + `)`
}

// uri follows RFC 3986, without escapes in the host. More has the further characters of its path, query and fragment.
func uri(more string, relative bool) string {
	of := func(others string) string { return `(?:[` + unreserved + others + `]|` + percent + `)` }
	authority := `//(?:` + of(`:`) + `*@)?(?:[` + unreserved + `]*|\[` + ipv6() + `\])(?::\d*)?`
	segments := `(?:/` + of(`:@/`+more) + `*)?`
	rooted := authority + segments + `|/(?:` + of(`:@`+more) + `+` + segments + `)?`
	start := `[a-zA-Z][a-zA-Z0-9+.-]*:(?:` + rooted + `|` + of(`:@`+more) + `+` + segments + `)?`
	if relative {
		start = `(?:` + start + `|` + rooted + `|` + of(`@`+more) + `+` + segments + `)?`
	}
	return start + `(?:\?` + of(`:@/?`+more) + `*)?(?:#` + of(`:@/?`+more) + `*)?`
}

// uriTemplate follows RFC 6570. Some validators first split and decode it as a URI, so it has no percent signs, and no
// expression is in the host or has the operator /, ? or #.
func uriTemplate() string {
	const expression = `\{[+.;&]?` + variable + `(?:,` + variable + `)*\}`
	const plain = `[a-zA-Z0-9._~!$&()*+,;=@?#-]`
	const host = `[a-zA-Z][a-zA-Z0-9+.-]*://[a-zA-Z0-9.-]+(?::\d+)?`
	const part = `(?:` + plain + `|` + expression + `)`
	const path = `/(?:` + part + `(?:` + part + `|[/:])*)?`
	return `(?:` + host + `)?(?:` + path + `)?|(?:` + plain + `|\{\w+\})+(?:` + path + `)?`
}

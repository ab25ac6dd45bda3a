package change

// Class is a logical type. Each has one canonical encoding, given in docs/trail-format.md.
type Class string

// The classes.
const (
	Bool      Class = "bool"
	Int       Class = "int"
	Decimal   Class = "decimal"
	Float     Class = "float"
	Text      Class = "text"
	Bytes     Class = "bytes"
	Date      Class = "date"
	Time      Class = "time"
	Timestamp Class = "timestamp"
	// Instant is a point in time, held in UTC.
	Instant  Class = "instant"
	Interval Class = "interval"
	UUID     Class = "uuid"
	JSON     Class = "json"
	// Native is an engine's own type, held in its text form.
	Native Class = "native"
)

// The canonical booleans.
const (
	True  = "t"
	False = "f"
)

// BasicPlane is the Charset of the characters up to U+FFFF.
const BasicPlane = "Unicode's basic plane"

// Unmappable stands in a Text before each byte that has no meaning in the source's character set.
const Unmappable = 0xff

// Type is a class and the limits that a column puts on it.
type Type struct {
	Class Class `json:"class"`
	// Name is the engine's spelling with its limits; for a domain, that of the type beneath.
	Name string `json:"name"`
	// Bits is the width of an Int or Float. It also marks a Native type whose text is a string of bits.
	Bits     int  `json:"bits,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
	// Length limits Text to so many characters, and fixes the size of Bytes. Octets limits either to so many bytes. Zero is no limit.
	Length int `json:"length,omitempty"`
	Octets int `json:"octets,omitempty"`
	// Wide means that Length counts a character beyond the basic plane twice.
	Wide bool `json:"wide,omitempty"`
	// Padded means that trailing spaces carry no meaning.
	Padded bool `json:"padded,omitempty"`
	// Precision limits the digits of a Decimal. Zero is no limit, and then Scale is none either.
	Precision int `json:"precision,omitempty"`
	// Scale is the number of digits after the point, of a number or of its seconds.
	Scale int `json:"scale,omitempty"`
	// Zoned marks a Time or an Instant that carries an offset from UTC.
	Zoned bool `json:"zoned,omitempty"`
	// Coarse marks an Interval that drops some of its fields, and a Timestamp that counts minutes or 300ths of a second.
	Coarse bool `json:"coarse,omitempty"`
	// Custom marks a type that a user defined: its name does not prove what it accepts.
	Custom bool `json:"custom,omitempty"`
	// Charset is the IANA name of the characters that a Text can hold, or BasicPlane. Empty is all.
	Charset string `json:"charset,omitempty"`
	// Labels are the only texts that it takes, each followed by NUL. With Several, it takes a list of them.
	Labels  string `json:"labels,omitempty"`
	Several bool   `json:"several,omitempty"`
	// Lax marks a Text that can hold NUL, and a date that can be zero or not in the calendar.
	Lax bool `json:"lax,omitempty"`
	// Finite marks a number that can be neither infinite nor NaN.
	Finite bool `json:"finite,omitempty"`
	// Least and Most bound a time, or an Int other than zero, if they are not empty.
	Least string `json:"least,omitempty"`
	Most  string `json:"most,omitempty"`
	// Element is the type inside an array.
	Element *Type `json:"element,omitempty"`
}

// Same reports whether two types take the same values, as far as their descriptions tell.
func (t Type) Same(other Type) bool {
	t.Element, other.Element = nil, nil // The name covers it.
	return t == other
}

// Numeric reports whether values are numbers.
func (t Type) Numeric() bool { return t.Class == Int || t.Class == Decimal || t.Class == Float }

// Bulky reports whether a value can be so large that an update which leaves it alone does not log it.
func (t Type) Bulky() bool {
	const short = 255
	return t.Class == Bytes || t.Class == JSON || t.Class == Native || t.Class == Text && t.Octets == 0 && (t.Length == 0 || t.Length > short)
}

// Temporal reports whether values are days or moments.
func (t Type) Temporal() bool { return t.Class == Date || t.Class == Timestamp || t.Class == Instant }

//! The messages of A2UI 1.0, and the components and functions of its basic catalog.

use Type::{Any, Call, Component, Computed, Dynamic, Either, List, Map, Number, Record, Switch, Text, Whole, Word};

/// A name that ends with `?` may be left out.
pub(super) type Properties = &'static [(&'static str, Type)];

pub(super) enum Type {
    Any,
    /// Any value that cannot pass for a binding or a call.
    Literal,
    Text,
    Switch,
    Number,
    /// With its least value.
    Whole(u32),
    Word(&'static [&'static str]),
    Record(Properties),
    Map(&'static Self),
    /// With its least length.
    List(&'static Self, usize),
    /// A binding or a call.
    Computed,
    /// A binding, a call, or else this.
    Dynamic(&'static Self),
    /// The first type if the value has this key, and otherwise the second.
    Either(&'static str, &'static Self, &'static Self),
    Component,
    Call,
    Extensions,
}

const TEXT: Type = Dynamic(&Text);
const NUMBER: Type = Dynamic(&Number);
const SWITCH: Type = Dynamic(&Switch);
const VALUE: Type = Dynamic(&Type::Literal);
const METADATA: Type = Record(&[("extensions?", Type::Extensions)]);
const CHILDREN: (&str, Type) =
    ("children", Either("componentId", &Record(&[("componentId", Text), ("path", Text)]), &List(&Text, 0)));
const CHECKS: (&str, Type) = ("@checks?", List(&Record(&[("condition", Computed), ("message?", Text)]), 0));
const ALIGN: (&str, Type) = ("align?", Word(&["start", "center", "end", "stretch"]));
const LINE: Properties = &[
    CHILDREN,
    ALIGN,
    ("justify?", Word(&["start", "center", "end", "stretch", "spaceAround", "spaceBetween", "spaceEvenly"])),
];
const EVENT: Type = Record(&[("name", Text), ("userMessage?", TEXT), ("context?", Map(&VALUE))]);
const ACTION: Type = Either("functionCall", &Record(&[("functionCall", Call)]), &Record(&[("event", EVENT)]));

pub(super) const MESSAGES: &[(&str, Properties)] = &[
    (
        "createSurface",
        &[
            ("surfaceId", Text),
            ("catalogId?", Text),
            ("sendDataModel?", Switch),
            ("components?", List(&Component, 1)),
            ("dataModel?", Map(&Any)),
            ("metadata?", METADATA),
        ],
    ),
    ("updateComponents", &[("surfaceId", Text), ("components", List(&Component, 1))]),
    ("updateDataModel", &[("surfaceId", Text), ("path?", Text), ("value", Any)]),
    ("deleteSurface", &[("surfaceId", Text)]),
    ("callRendererFunction", &[("surfaceId?", Text), ("functionCallId", Text), ("callFunction", Call)]),
    (
        "agentFunctionResponse",
        &[("functionCallId", Text), ("value?", Any), ("error?", Record(&[("code", Text), ("message", Text)]))],
    ),
];

pub(super) const COMMON: Properties = &[
    ("id", Text),
    ("component", Text),
    ("weight?", Number),
    ("@catalogId?", Text),
    ("@metadata?", METADATA),
    (
        "@accessibility?",
        Record(&[
            ("label?", TEXT),
            ("description?", TEXT),
            ("live?", Word(&["off", "polite", "assertive"])),
            ("hidden?", SWITCH),
        ]),
    ),
];

pub(super) const COMPONENTS: &[(&str, Properties)] = &[
    ("Text", &[("text", TEXT), ("variant?", Word(&["caption", "body"]))]),
    (
        "Image",
        &[
            ("url", TEXT),
            ("description?", TEXT),
            ("fit?", Word(&["contain", "cover", "fill", "none", "scaleDown"])),
            ("variant?", Word(&["icon", "avatar", "smallFeature", "mediumFeature", "largeFeature", "header"])),
        ],
    ),
    ("Icon", &[("name", Either("svgPath", &Record(&[("svgPath", TEXT)]), &Either("@path", &Computed, &Word(ICONS))))]),
    ("Video", &[("url", TEXT), ("posterUrl?", TEXT)]),
    ("AudioPlayer", &[("url", TEXT), ("description?", TEXT)]),
    ("Row", LINE),
    ("Column", LINE),
    ("List", &[CHILDREN, ALIGN, ("direction?", Word(&["vertical", "horizontal"]))]),
    ("Card", &[("child", Text)]),
    ("Tabs", &[("tabs", List(&Record(&[("title", TEXT), ("child", Text)]), 1))]),
    ("Modal", &[("trigger", Text), ("content", Text)]),
    ("Divider", &[("axis?", Word(&["horizontal", "vertical"]))]),
    (
        "Button",
        &[("child", Text), ("action", ACTION), ("variant?", Word(&["default", "primary", "borderless"])), CHECKS],
    ),
    (
        "TextField",
        &[
            ("label", TEXT),
            ("value", TEXT),
            ("placeholder?", TEXT),
            ("variant?", Word(&["shortText", "longText", "number", "obscured"])),
            CHECKS,
        ],
    ),
    ("CheckBox", &[("label", TEXT), ("value", SWITCH), CHECKS]),
    (
        "ChoicePicker",
        &[
            ("label?", TEXT),
            ("options", List(&Record(&[("label", TEXT), ("value", Text)]), 0)),
            ("value", Dynamic(&List(&Text, 0))),
            ("variant?", Word(&["multipleSelection", "mutuallyExclusive"])),
            ("displayStyle?", Word(&["checkbox", "chips"])),
            ("filterable?", Switch),
            CHECKS,
        ],
    ),
    ("Slider", &[("label?", TEXT), ("value", NUMBER), ("min?", Number), ("max", Number), ("steps?", Whole(1)), CHECKS]),
    (
        "DateTimeInput",
        &[
            ("label?", TEXT),
            ("value", TEXT),
            ("enableDate?", Switch),
            ("enableTime?", Switch),
            ("min?", TEXT),
            ("max?", TEXT),
            CHECKS,
        ],
    ),
];

pub(super) const FUNCTIONS: &[(&str, Properties)] = &[
    ("required", &[("value", Any)]),
    ("regex", &[("value", TEXT), ("pattern", Text)]),
    ("length", &[("value", TEXT), ("min?", Whole(0)), ("max?", Whole(0))]),
    ("numeric", &[("value", NUMBER), ("min?", Number), ("max?", Number)]),
    ("email", &[("value", TEXT)]),
    ("formatString", &[("value", TEXT)]),
    ("formatNumber", &[("value", NUMBER), ("decimals?", NUMBER), ("grouping?", SWITCH)]),
    ("formatCurrency", &[("value", NUMBER), ("currency", TEXT), ("decimals?", NUMBER), ("grouping?", SWITCH)]),
    ("formatDate", &[("value", VALUE), ("format", TEXT)]),
    (
        "pluralize",
        &[
            ("value", NUMBER),
            ("zero?", TEXT),
            ("one?", TEXT),
            ("two?", TEXT),
            ("few?", TEXT),
            ("many?", TEXT),
            ("other", TEXT),
        ],
    ),
    ("openUrl", &[("url", TEXT)]),
    ("and", &[("values", List(&SWITCH, 2))]),
    ("or", &[("values", List(&SWITCH, 2))]),
    ("not", &[("value", SWITCH)]),
    ("@index", &[("offset?", NUMBER)]),
];

#[rustfmt::skip]
const ICONS: &[&str] = &[
    "accountCircle", "add", "arrowBack", "arrowForward", "attachFile", "calendarToday", "call", "camera", "check",
    "close", "delete", "download", "edit", "error", "event", "fastForward", "favorite", "favoriteOff", "folder", "help",
    "home", "info", "locationOn", "lock", "lockOpen", "mail", "menu", "moreHoriz", "moreVert", "notifications",
    "notificationsOff", "pause", "payment", "person", "phone", "photo", "play", "print", "refresh", "rewind", "search",
    "send", "settings", "share", "shoppingCart", "skipNext", "skipPrevious", "star", "starHalf", "starOff", "stop",
    "upload", "visibility", "visibilityOff", "volumeDown", "volumeMute", "volumeOff", "volumeUp", "warning",
];

//! The ways to name a currency beside a number.

/// ISO 4217, without funds and metals.
const CODES: &str = "\
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BYR BZD CAD CDF CHF \
    CLP CNY COP CRC CUC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK \
    HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA \
    MKD MMK MNT MOP MRO MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD \
    RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SLL SOS SRD SSP STD STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX \
    USD UYU UZS VEF VES VND VUV WST XAF XCD XDR XOF XPF YER ZAR ZMW";
/// Codes that are more often something else, as in "TOP 10" or "PHP 8".
const DOUBTFUL_CODES: &str = "ALL AMD BAM BOB BSD COP CRC CUP CVE GEL MAD MOP PEN PHP RON SOS STD TOP TRY";
/// A longer one stands before one that it starts or ends with.
const SYMBOLS: [(&str, &str); 19] = [
    ("US$", "USD"),
    ("HK$", "HKD"),
    ("NZ$", "NZD"),
    ("CA$", "CAD"),
    ("AU$", "AUD"),
    ("MX$", "MXN"),
    ("NT$", "TWD"),
    ("CN¥", "CNY"),
    ("C$", "CAD"),
    ("A$", "AUD"),
    ("R$", "BRL"),
    ("S$", "SGD"),
    ("$", "USD"),
    ("£", "GBP"),
    ("€", "EUR"),
    ("¥", "JPY"),
    ("₹", "INR"),
    ("Fr.", "CHF"),
    ("Fr", "CHF"),
];
const WORDS: [(&str, &str); 7] = [
    ("dollar", "USD"),
    ("dollars", "USD"),
    ("pound", "GBP"),
    ("pounds", "GBP"),
    ("euro", "EUR"),
    ("euros", "EUR"),
    ("yen", "JPY"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Code,
    Symbol,
    Word,
}

#[derive(Clone, Copy)]
pub struct Currency {
    pub code: &'static str,
    pub form: Form,
    /// How long it is in the text.
    pub bytes: usize,
}

impl Currency {
    /// The one that `text` ends with.
    pub fn ending(text: &str) -> Option<Currency> {
        let word = &text[text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic()).len()..];
        // "Z$" is not the dollar that "$" is.
        let stands_alone = |(symbol, _): &&(&str, &str)| {
            text.strip_suffix(symbol).is_some_and(|before| !before.ends_with(|c: char| c.is_ascii_alphabetic()))
        };
        by_code(word).or_else(|| SYMBOLS.iter().find(stands_alone).map(by_symbol))
    }

    /// The one that `text` starts with.
    pub fn starting(text: &str) -> Option<Currency> {
        let word = leading_word(text);
        let named = WORDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        // A point after it may end the sentence.
        let is_there = |(symbol, _): &&(&str, &str)| {
            text.starts_with(symbol) && word.len() <= symbol.len() && !symbol.ends_with('.')
        };
        let named = named.map(|(name, code)| Currency { code, form: Form::Word, bytes: name.len() });
        by_code(word).or(named).or_else(|| SYMBOLS.iter().find(is_there).map(by_symbol))
    }

    pub fn is_doubtful(self) -> bool {
        self.form == Form::Code && DOUBTFUL_CODES.contains(self.code)
    }
}

/// The letters that `text` starts with, in the Latin script.
pub fn leading_word(text: &str) -> &str {
    let rest = text.trim_start_matches(|letter: char| letter.is_alphabetic() && letter < '\u{250}');
    &text[..text.len() - rest.len()]
}

fn by_code(word: &str) -> Option<Currency> {
    let is_shaped_so = word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let at = is_shaped_so.then(|| CODES.find(word))??;
    Some(Currency { code: &CODES[at..at + 3], form: Form::Code, bytes: 3 })
}

fn by_symbol((symbol, code): &(&'static str, &'static str)) -> Currency {
    Currency { code, form: Form::Symbol, bytes: symbol.len() }
}

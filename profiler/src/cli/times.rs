//! Parsers for the ends of a span of time.

use std::time::{Duration, SystemTime};

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::values;
use crate::profile::span::{Moment, Span};

const EXPECTED: &str = "expected 15m (ago), +10s (after the start), 06:31:30 or \"2025-03-01 06:31\" \
    (local time), 2025-03-01T14:00:00Z, or @SECONDS";

/// One end of a span, as it was typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Moment(Moment),
    /// A local time with no date. The date can depend on the span's other end.
    Clock(Time),
}

pub fn end(text: &str) -> Result<End, String> {
    let text = text.trim();
    let length = |text: &str| match text {
        "0" | "0s" => Ok(Duration::ZERO),
        text => values::duration(text),
    };
    if let Some(offset) = text.strip_prefix('+') {
        return length(offset).map(|offset| End::Moment(Moment::AfterStart(offset)));
    }
    if text.parse::<f64>().is_ok() {
        return Err(format!(
            "write {text}s for that long ago, or +{text}s for that long after the start"
        ));
    }
    let time = if let Some(seconds) = text.strip_prefix('@') {
        length(seconds).ok().map(|seconds| SystemTime::UNIX_EPOCH + seconds)
    } else if text == "now" {
        Some(SystemTime::now())
    } else if let Ok(ago) = length(text.trim_end_matches(" ago")) {
        SystemTime::now().checked_sub(ago)
    } else if let Ok(stamp) = text.parse::<Timestamp>() {
        stamp.try_into().ok()
    } else if let Ok(local) = text.parse::<DateTime>() {
        Some(in_zone(local, &TimeZone::system())?)
    } else {
        let clock =
            ["%H:%M:%S%.f", "%H:%M"].iter().find_map(|format| Time::strptime(format, text).ok());
        return clock.map(End::Clock).ok_or_else(|| EXPECTED.to_owned());
    };
    time.map(|time| End::Moment(Moment::At(time))).ok_or_else(|| EXPECTED.to_owned())
}

/// Parses `SINCE..UNTIL`, where either can be left out.
pub fn range(text: &str) -> Result<Span, String> {
    let (since, until) = text
        .split_once("..")
        .ok_or("expected SINCE..UNTIL, as in 06:00..06:15, 2h..1h or 15m..")?;
    let [since, until] =
        [since, until].map(|text| (!text.is_empty()).then(|| end(text)).transpose());
    span(since?, until?, ["SINCE", "UNTIL"])
}

/// `names` are what messages call the two ends.
pub fn span(since: Option<End>, until: Option<End>, names: [&str; 2]) -> Result<Span, String> {
    let span = dated(since, until, &ZonedDateTime::now())?;
    let [first, last] = names;
    match span.since.zip(span.until) {
        Some((Moment::At(since), Moment::At(until))) if since < until => Ok(span),
        Some((Moment::AfterStart(since), Moment::AfterStart(until))) if since < until => Ok(span),
        Some((Moment::At(_), Moment::AfterStart(_)) | (Moment::AfterStart(_), Moment::At(_))) => {
            Err(format!("start both {first} and {last} with +, or neither"))
        }
        Some(_) => Err(format!("{first} must be earlier than {last}, as 15m is than 5m")),
        None => Ok(span),
    }
}

/// A time with no date is the last such time, or for the span's end, the first after its start.
fn dated(since: Option<End>, until: Option<End>, now: &ZonedDateTime) -> Result<Span, String> {
    let zone = now.time_zone();
    let date = |end, after: Option<ZonedDateTime>| {
        let clock = match end {
            End::Moment(moment) => return Ok(moment),
            End::Clock(clock) => clock,
        };
        let day = match after {
            Some(start) if clock < start.time() => start.date().tomorrow(),
            Some(start) => Ok(start.date()),
            None if clock > now.time() => now.date().yesterday(),
            None => Ok(now.date()),
        };
        in_zone(day.map_err(|error| error.to_string())?.to_datetime(clock), zone).map(Moment::At)
    };
    let since = since.map(|end| date(end, None)).transpose()?;
    let start = match since {
        Some(Moment::At(start)) => {
            Timestamp::try_from(start).ok().map(|it| it.to_zoned_datetime(zone.clone()))
        }
        _ => None,
    };
    Ok(Span { since, until: until.map(|end| date(end, start)).transpose()? })
}

fn in_zone(local: DateTime, zone: &TimeZone) -> Result<SystemTime, String> {
    let time = zone.to_ambiguous_timestamp(local).unambiguous();
    let time = time.map_err(|_| {
        format!("the clocks skip or repeat {local} here; add its offset, as in {local}+01:00")
    })?;
    time.try_into().map_err(|_| EXPECTED.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Option<Moment> {
        Some(Moment::At(text.parse::<Timestamp>().unwrap().try_into().unwrap()))
    }

    #[test]
    fn ends() {
        let two_pm = Moment::At(SystemTime::UNIX_EPOCH + Duration::from_secs(1_740_837_600));
        let spellings =
            ["2025-03-01T14:00:00Z", "2025-03-01 15:30:00+01:30", "2025-03-01t09:00-05:00"];
        for text in spellings.into_iter().chain(["@1740837600"]) {
            assert_eq!(end(text), Ok(End::Moment(two_pm)), "{text}");
        }
        assert_eq!(end("+1.5"), Ok(End::Moment(Moment::AfterStart(Duration::from_millis(1500)))));
        assert_eq!(end("+0"), Ok(End::Moment(Moment::AfterStart(Duration::ZERO))));
        assert_eq!(end("6:31"), Ok(End::Clock(jiff::civil::time(6, 31, 0, 0))));
        for text in ["", "15", "25:00", "01/02/2025", "yesterday", "+", "@", "ééééé"] {
            assert!(end(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_with_no_date_is_the_last_one_and_ends_after_the_start() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let span = |now: &str, since, until| {
            let now = now.parse::<Timestamp>().unwrap().to_zoned_datetime(zone.clone());
            dated(end(since).ok(), end(until).ok(), &now).map(|it| (it.since, it.until))
        };
        let now = "2025-03-01T05:35:00Z";
        assert_eq!(
            span(now, "06:31:30", "06:40"),
            Ok((at("2025-03-01T05:31:30Z"), at("2025-03-01T05:40Z")))
        );
        assert_eq!(
            span(now, "23:50", "00:10"),
            Ok((at("2025-02-28T22:50Z"), at("2025-02-28T23:10Z")))
        );
        assert_eq!(span(now, "", "07:00"), Ok((None, at("2025-02-28T06:00Z"))));
        assert!(span("2025-10-26T12:00Z", "02:30", "").unwrap_err().contains("skip or repeat"));
    }
}

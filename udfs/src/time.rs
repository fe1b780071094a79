//! `ns` and `to_time`: between nanoseconds and the ways people write time.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// The name, the syntax and the description of each scalar function.
pub const SCALAR_FUNCTIONS: [(&str, &str, &str); 2] = [
    (
        "ns",
        "ns(x)",
        "A duration, an interval or an instant as nanoseconds: `ns('5ms')`, `ns('1h 30min')`, `ns(INTERVAL '2 seconds')`, `ns('2024-05-07 11:06:56.9')`, `ns(now())`. An instant without a zone is in UTC.",
    ),
    ("to_time", "to_time(ts)", "Nanoseconds since the Unix epoch as a timestamp in UTC."),
];

const INSTANT: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

pub fn functions() -> [Arc<ScalarUDF>; 2] {
    [Conversion::ToNanoseconds, Conversion::ToTime].map(|conversion| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(ScalarUDF::from(TimeFunction { conversion, signature }))
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Conversion {
    ToNanoseconds,
    ToTime,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct TimeFunction {
    conversion: Conversion,
    signature: Signature,
}

impl ScalarUDFImpl for TimeFunction {
    fn name(&self) -> &str {
        SCALAR_FUNCTIONS[self.conversion as usize].0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [given] = arguments else {
            return plan_err!(
                "{} takes one argument, but {} were given",
                self.name(),
                arguments.len()
            );
        };
        let given = value_type(given);
        let is_number = given.is_numeric() || given.is_null();
        let is_time =
            given.is_temporal() && !matches!(given, DataType::Time32(_) | DataType::Time64(_));
        match self.conversion {
            Conversion::ToNanoseconds if is_number || is_time || given.is_string() => {
                Ok(DataType::Int64)
            }
            Conversion::ToNanoseconds => {
                plan_err!(
                    "ns takes a duration, an interval or an instant, such as '5ms', not {given}"
                )
            }
            Conversion::ToTime if is_number => Ok(INSTANT),
            Conversion::ToTime => plan_err!("to_time takes a number of nanoseconds, not {given}"),
        }
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&arguments.args)?;
        let given = arrays.first().ok_or_else(|| exec_datafusion_err!("an argument is missing"))?;
        let nanoseconds = nanoseconds(&cast(given, value_type(given.data_type()))?)?;
        Ok(ColumnarValue::Array(cast(&nanoseconds, arguments.return_field.data_type())?))
    }
}

fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        plain => plain,
    }
}

/// Fails on a value that does not fit, where a plain cast would give null.
fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn nanoseconds(given: &ArrayRef) -> Result<ArrayRef> {
    let exact = match given.data_type() {
        text if text.is_string() => {
            let texts = cast(given, &DataType::Utf8)?;
            let parsed = texts.as_string::<i32>().iter().map(|text| text.map(parse).transpose());
            Arc::new(parsed.collect::<Result<Int64Array>>()?)
        }
        DataType::Interval(_) => {
            let intervals = cast(given, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>().iter();
            Arc::new(
                intervals.map(|i| i.map(interval).transpose()).collect::<Result<Int64Array>>()?,
            )
        }
        DataType::Timestamp(_, zone) => {
            cast(given, &DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()))?
        }
        DataType::Date32 | DataType::Date64 => cast(given, &INSTANT)?,
        DataType::Duration(_) => cast(given, &DataType::Duration(TimeUnit::Nanosecond))?,
        DataType::Float64 => {
            Arc::new(given.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round))
        }
        _ => Arc::clone(given),
    };
    cast(&exact, &DataType::Int64)
}

fn interval(interval: IntervalMonthDayNano) -> Result<i64> {
    const DAY: i64 = 86_400_000_000_000;
    if interval.months != 0 {
        return Err(exec_datafusion_err!("ns: months and years have no fixed length; use days"));
    }
    let total =
        DAY.checked_mul(interval.days.into()).and_then(|d| d.checked_add(interval.nanoseconds));
    total.ok_or_else(|| exec_datafusion_err!("ns: the interval is longer than 292 years"))
}

fn parse(text: &str) -> Result<i64> {
    let trimmed = text.trim();
    let (sign, magnitude) = trimmed.strip_prefix('-').map_or((1, trimmed), |rest| (-1, rest));
    // To the duration parser `M` is a month, so capitals could be misread and are not passed on.
    let duration = humantime::parse_duration(&magnitude.to_lowercase().replace('μ', "µ")).ok();
    let duration = duration.and_then(|duration| i64::try_from(duration.as_nanos()).ok());
    duration.map(|ns| sign * ns).or_else(|| string_to_timestamp_nanos(trimmed).ok()).ok_or_else(|| {
        exec_datafusion_err!(
            "ns cannot read '{text}': give a duration with its unit, like '5ms' or '1.5 s', or an instant, like '2024-05-07 11:06:56.9'"
        )
    })
}

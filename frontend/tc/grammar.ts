/**
 * The grammar of Tensor Comprehensions, in Peggy's notation. The parser is generated from this text, and
 * `docs/comprehensions.md` shows it. What `@` marks is handed to the rule's builder in `syntax.ts`.
 */
export const GRAMMAR: string = String.raw`
Program     = _ @Definition+
Definition  = Def @Name Open @Parameters Close "->" _ Open @Results Close "{" _ @Statement* "}" _
Parameters  = @Parameter|.., Comma| Comma?
Results     = @(Parameter / Name)|1.., Comma| Comma?
Parameter   = Name Arguments? Name

Statement   = @Reference|1.., Comma| @Assign @Expression @Clauses? (";" _)?
Clauses     = Where @(Range / Let / Exists)|1.., Comma| Comma?
Range       = @Name "in" !Letter _ @Expression ":" _ @Expression
Let         = @Name "=" _ @Expression
Exists      = "exists" !Letter _ @Name @Arguments

Expression  = @Or @("?" _ @Expression ":" _ @Expression)?
Or          = And (@"||" _ @And)*
And         = BitOr (@"&&" _ @BitOr)*
BitOr       = BitXor (@"|" !"|" _ @BitXor)*
BitXor      = BitAnd (@"^" _ @BitAnd)*
BitAnd      = Equality (@"&" !"&" _ @Equality)*
Equality    = Comparison (@("==" / "!=") _ @Comparison)*
Comparison  = Shift (@("<=" / ">=" / "<" / ">") _ @Shift)*
Shift       = Sum (@("<<" / ">>") _ @Sum)*
Sum         = Product (@("+" / "-") _ @Product)*
Product     = Unary (@("*" / "/" / "%") _ @Unary)*
Unary       = Prefix* (Number / Extent / Reference / Open @Expression Close)
Extent      = @Name "." @$[0-9]+ _
Reference   = Name Arguments?
Arguments   = Open @Expression|.., Comma| Comma? Close

Number "a number"    = (@Float [fFlL]? / @Integer [uUlL]*) !Letter _
Float                = $("0x"i (Hex+ ("." Hex*)? / "." Hex+) "p"i [+-]? [0-9]+)
                     / $(([0-9]+ "." [0-9]* / "." [0-9]+) Exponent? / [0-9]+ Exponent)
Integer              = $("0x"i Hex+ / "0b"i [01]+ / "0" [0-7]* / [1-9] [0-9]*)
Exponent             = "e"i [+-]? [0-9]+
Hex                  = [0-9a-f]i
Name "a name"        = !Def !Where @$(![0-9] Letter+) _
Letter "a letter"    = [\p{L}\p{M}0-9_]
Prefix "a sign"      = @[-+!~] _
Assign "=, += or another assignment" = @$("=" !"=" / ("+=" / "*=" / "min=" / "max=") "!"?) _
Def                  = "def" !Letter _
Where                = "where" !Letter _
Open                 = "(" _
Close                = ")" _
Comma                = "," _
_ "space"            = ([\t\n\f\r\uFEFF\p{Zs}] / "#" [^\n]*)*
`;

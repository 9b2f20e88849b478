"""Words so common that the usual tokenizers make one token of each."""

_TEXT = """
the of and to in is that for it as was with be by on not this are or his from at which but have an
had they you were their one all we can her has there been more when will would who so no out up
into do any your what some them other than then its only time new about could these two may first
now such like our over man even most made after also did many before must through back years where
much way well down should because each just those people how too little state good very make world
still own see men work long get here between both life being under never day same another know
while last might us great old year off come since against go came right used take three house use
during without again place around however home small found thought went say part once general high
upon school every does got left number course war until always away something fact though water
less public put think almost hand enough far head yet system better set nothing night end why
called find going look later point next city business give group young days let room side social
given present several order national possible rather second face per among form important often
things early white case large big need four within felt along children best church ever least
power development light thing family interest want members mind country area others done although
open service certain kind
"""
WORDS = _TEXT.split()

# What a language model knows of some artists in 4Q and GTZAN. These labels are model-labelled, from the names alone.
# 4Q has a single genre for pop and all kinds of rock, and neither set says who sings.
pop: >
  *NSYNC; Adam Lambert; Backstreet Boys; Barbra Streisand; Barry Manilow; Beyoncé; Black Box Recorder; Britney Spears;
  Burt Bacharach; Carrie Underwood; Cher; Cherrelle; Client; Cliff Richard; Céline Dion; Earth, Wind & Fire; Elton John;
  Enrique Iglesias; Enya; Erasure; George Michael; Gloria Estefan; Il Divo; Janet Jackson; Jann Arden; Madonna;
  Mariah Carey; Marquess; Martine McCutcheon; Miami Sound Machine; Michael Jackson; Miley Cyrus; Momus; Monrose;
  Neil Diamond; Nek; New Edition; Ricky Martin; Rihanna; Sarah Brightman; Scissor Sisters; Shakira; Stacie Orrico; Stars;
  Steven Curtis Chapman; Taio Cruz; The Black Eyed Peas; The Pussycat Dolls; Tom Jones; Toni Braxton; Udo Jürgens;
  Wayne Newton; Akon; Nicole Scherzinger; Paulina Rubio; Diego Torres; Josh Groban; The Jackson 5; Michael McDonald
pop rock: >
  Barenaked Ladies; Depeche Mode; Dion; Donovan; Fleetwood Mac; Hombres G; John Lennon; Linda Ronstadt; Paul McCartney;
  Paul Simon; Robert Palmer; Rod Stewart; Squeeze; The Beach Boys; The Feeling; Weird Al Yankovic; Sparks
rock: >
  Alejandro Escovedo; Concrete Blonde; Doug Sahm; Faces; Gatsbys American Dream; Graham Coxon; Jeff Beck; Joe Henry;
  Liars; Liz Phair; Los Lonely Boys; Lou Reed; Mark Knopfler; Midnight Oil; Neil Young; New Model Army; Placebo;
  Richard Thompson; Robin Lane & The Chartbusters; Ry Cooder; Scrawl; Secret Machines; Siouxsie and the Banshees; Spoon;
  The Allman Brothers Band; The Blueskins; The Comsat Angels; The Creatures; The Jam; The Kinks; The Make-Up;
  The Modern Lovers; The Sir Douglas Quintet; The Sir Douglas Quintet + 2; The Walkabouts; Tom Morello; Tom Waits;
  Van Morrison; Violent Femmes; Vox Vermillion; Ultra Montanes; The Futureheads; Third Day; Joe Strummer; DDT; Jethro Tull
hard rock: >
  Alien Ant Farm; Blindside; Clutch; Deftones; Disturbed; Fight; H.I.M.; Motörhead; Orange 9mm; Panthers; Paul Gilbert;
  Rebel Meets Rebel; Rose Tattoo; Seether; Sevendust; The Black Crowes; Led Zeppelin; Dio; Iron Maiden
metal: >
  ...And Oceans; Bal-Sagoth; Biohazard; Breach; Brujeria; Coldseed; Cryptopsy; Darkane; Defecation; Deftones; Demonoid;
  Dimmu Borgir; Disharmonic Orchestra; Disincarnate; Dismember; Disturbed; Divine Empire; Extol; Eyehategod; Fight;
  Force of Evil; Fudge Tunnel; Iced Earth; Imperial; Malevolent Creation; Mendeed; Ministry; Motörhead; Nailbomb;
  Nuclear Assault; Obituary; One Man Army and the Undead Quartet; Orangeburg Massacre; Painstake; Pungent Stench;
  Raunchy; Samael; Sevendust; Slayer; Soulfly; Still Breathing; The Forsaken; Treponem Pal; Twilight Opera; Wold
punk: >
  7 Year Bitch; Against All Authority; Against Me!; Agnostic Front; Angelic Upstarts; Artificial Peace;
  Babes in Toyland; Barcode; Breakdown; Corrupted Morals; Cro-Mags; Crucifucks; D.R.I.; Discharge; Eater; Effigies; Faith;
  Fear; Frankenstein Drag Queens from the Planet 13; G.B.H.; Gang Green; Gorilla Biscuits; JFA; Jerry's Kids; Judge; Kraut;
  Negative Approach; Pennywise; Proletariat; Refused; Sick of It All; Silverstein; Slaughter & the Dogs; Sloppy Seconds;
  Subhumans; The Blackout Pact; The Bronx; The Clash; The Distillers; The Exploited; The Penetrators; U.K. Subs; Void;
  Within Reach; Youth Brigade; New Bomb Turks
funk: >
  Chic; Earth, Wind & Fire; Rose Royce; Stevie Wonder; The Isley Brothers; The Jackson 5; Jan Delay; Osibisa;
  Junior Walker & the All-Stars; The Dramatics; The Temptations
woman: >
  7 Year Bitch; Aaliyah; Ani DiFranco; Aretha Franklin; Babes in Toyland; Barbara Lynn; Barbra Streisand; Beyoncé;
  Billie Holiday; Black Box Recorder; Blossom Dearie; Britney Spears; Carmen McRae; Carrie Underwood; Celia Cruz;
  Chely Wright; Cher; Cherrelle; Chic; Cibele Codonho; Client; Concrete Blonde; Céline Dion; Deana Carter; Diana Krall;
  Ella Fitzgerald; Enya; Ethel Merman; Eva Cassidy; Gladys Knight & the Pips; Gloria Estefan; Helen Humes; Ida Cox;
  Janet Jackson; Jann Arden; Keyshia Cole; Laurie Anderson; Lena Horne; Lil' Kim; Lila Downs; Lillie Mae;
  Linda Gail Lewis; Linda Ronstadt; Liz Phair; Loreena McKennitt; Madonna; Madredeus; Maria Muldaur; Mariah Carey; Mariza;
  Marley Girls; Martine McCutcheon; María Victoria; Miami Sound Machine; Miley Cyrus; Miranda Lambert; Monrose; Morcheeba;
  Nicole C. Mullen; Nicole Scherzinger; Paulina Rubio; Peggy Lee; Rachelle Ferrell; Regina Belle; Rihanna;
  Roberta Flack; Robin Lane & The Chartbusters; Rose Royce; Rosemary Clooney; Sara Evans; Sarah Brightman; Sarah Vaughan;
  Scrawl; Shakira; Shirley Caesar; Siouxsie and the Banshees; Sneaker Pimps; Spice Girls; Stacie Orrico;
  Sugar Pie DeSanto; Suzy Bogguss; Syleena Johnson; Teedra Moses; The Creatures; The Distillers; The Pussycat Dolls;
  Toni Braxton; Trina; Tuck & Patti; Vox Vermillion
instrumentalist: >
  Ahmad Jamal; Anthony Braxton; Augustus Pablo; Benny Carter; Bobbie Nelson; Boney James; Branford Marsalis Trio;
  Bud Freeman; Bud Shank; Cal Tjader; Carlos Núñez; Charles Lloyd; Charlie Haden; Chet Atkins; Chris Botti; Chucho Valdés;
  Cluster; Coleman Hawkins; Danny Elfman; Dave Grusin; David Arkenstone; David Murray Octet; Derek Bailey; Dexter Gordon;
  Dizzy Gillespie; Donald Byrd; Eddie Heywood; Elmer Bernstein; Ennio Morricone; Erroll Garner; Fennesz; Gary Burton;
  Gene Ammons; George Shearing; George Winston; Hank Mobley; Henry Mancini; Herb Alpert; Jack DeJohnette; Jackie McLean;
  Jaco Pastorius; James Carter; Jeff Beck; Jerry Goldsmith; Jim Brickman; Joe Lovano; Joe Pass; Johann Sebastian Bach;
  Juan Atkins; Junior Mance; Kenny Dorham; Kenny G; Kitaro; Larry Carlton; Lee Konitz; Leonard Bernstein; Les Baxter;
  Mannheim Steamroller; Marilyn Crispell; Mark Isham; Martin Denny; McCoy Tyner; Mike Oldfield; Miles Davis; NDR Bigband;
  Oscar Peterson; Percy Faith; Peter Brötzmann; Pharoah Sanders; Ray Brown; Raymond Scott; Ron Carter; Scott Joplin;
  Secret Garden; Sidney Bechet; Sonny Stitt; Spyro Gyra; Stan Kenton; Stefan Grossman; Steven Halpern;
  Stéphane Grappelli; Sun Ra Arekstra; Terell Stafford; The Skatalites; Umek; Vince Guaraldi
